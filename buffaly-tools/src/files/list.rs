//! `list_files`.

use std::ops::ControlFlow;

use buffaly_core::tool::ToolError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    PAGE, nearby, note,
    paths::{self, Purpose},
    walk::Walk,
    widen,
};
use crate::confine::{Place, Scope};

const MOST_ENTRIES: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct Arguments {
    path: Option<String>,
    /// Such as *.md
    glob: Option<String>,
}

pub(crate) fn list(scope: &Scope, Arguments { path, glob }: Arguments) -> Result<String, ToolError> {
    let start = paths::locate(scope, &path.unwrap_or_default(), Purpose::List)?;
    let glob = glob.filter(|glob| !glob.is_empty());
    let mut walk = Walk::new(scope, &start, glob.as_deref())?;
    let (mut entries, mut size, mut first_omitted) = (Vec::new(), 0, None);
    walk.run(|place, kind| {
        let line = match kind {
            kind if kind.is_dir() => format!("{place}/\n"),
            kind if kind.is_symlink() => format!("{place} (link)\n"),
            _ => format!("{place}\n"),
        };
        size += line.len();
        if entries.len() == MOST_ENTRIES || size > PAGE {
            first_omitted = Some(place);
            return ControlFlow::Break(());
        }
        entries.push((place, line));
        ControlFlow::Continue(())
    })
    .map_err(|error| paths::failure(scope, &start, Purpose::List, &error))?;

    entries.sort();
    let mut output: String = entries.iter().map(|(_, line)| line.as_str()).collect();
    if let Some(place) = first_omitted {
        let omitted = format!("`{place}`, the rest of its level and all deeper levels are left out");
        note(&mut output, format!("Stopped at {} entries: {omitted}. Narrow path or glob.", entries.len()));
    } else if entries.is_empty() {
        note(&mut output, "No files found.");
        note(&mut output, why_none(scope, &start, glob.as_deref()));
    }
    walk.report(&mut output);
    Ok(output)
}

fn why_none(scope: &Scope, start: &Place, glob: Option<&str>) -> String {
    let Some(glob) = glob else { return nearby::contents(scope, start) };
    let elsewhere = (*start != Place::default()).then(|| widen::glob(scope, glob)).flatten();
    let advice = elsewhere.unwrap_or_else(|| format!("{} Leave out glob to list all.", nearby::contents(scope, start)));
    format!("Nothing in `{start}` matches the glob `{glob}`. {advice}")
}
