//! `apply_patch`. It reads a patch, plans every change in memory, and then makes them all or none.

mod envelope;
mod hunks;
mod journal;
mod plan;
mod recover;
mod section;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod unified;

use std::fmt::Write;

use buffaly_core::tool::ToolError;
pub(crate) use recover::recover;
use schemars::JsonSchema;
use section::Section;
use serde::Deserialize;

use super::{atomic::Turns, diff, faithful::Version};
use crate::confine::Scope;

pub(crate) const DESCRIPTION: &str = include_str!("description.md").trim_ascii_end();
pub(crate) const CUES: [&str; 8] =
    ["patch", "diff ", "refactor", "rename", "several files", "all files", "move the file", "delete the file"];
const MOST_SECTIONS: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct Arguments {
    // Models that were trained on the format know the argument by the other name.
    #[serde(alias = "input")]
    patch: String,
}

pub(crate) fn patch(scope: &Scope, Arguments { patch }: Arguments) -> Result<String, ToolError> {
    let targets = plan::locate(scope, parse(&patch)?)?;
    plan::ask_if_needed(scope, &targets)?;
    let _turns = Turns::take(targets.iter().flat_map(plan::Target::places));
    let changes = plan::changes(scope, &targets).map_err(unchanged)?;
    journal::apply(scope, &changes)?;
    let mut report = "Applied the patch.".to_owned();
    for change in changes.iter().filter(|change| change.is_known) {
        if let Ok(version) = Version::of(scope, &change.place) {
            version.note(scope, &change.place);
        }
    }
    for target in &targets {
        let _ = write!(report, "\n{target}");
    }
    Ok(report)
}

/// The diff of each file that the patch would change, if it can be applied to them as they are now.
pub(crate) fn preview(scope: &Scope, Arguments { patch }: Arguments) -> Option<String> {
    let targets = plan::locate(scope, parse(&patch).ok()?).ok()?;
    let mut files = targets.iter().flat_map(plan::Target::files);
    files.find_map(|(path, place)| diff::withheld(scope, path, place)).or_else(|| {
        let diff =
            |file: &plan::Change| diff::unified(scope, &file.place, file.before.as_deref(), file.after.as_deref());
        Some(plan::changes(scope, &targets).ok()?.iter().map(diff).collect())
    })
}

fn parse(patch: &str) -> Result<Vec<Section>, ToolError> {
    let patch = patch.trim_start_matches('\u{FEFF}');
    let parsed = if envelope::has_a_header(patch) { envelope::parse(patch) } else { unified::parse(patch) };
    let fault = match parsed {
        Ok(sections) if sections.is_empty() => "The patch names no file.".to_owned(),
        Ok(sections) if sections.len() > MOST_SECTIONS => {
            return Err(unchanged(format!("A patch has at most {MOST_SECTIONS} files. Split it.")));
        }
        Ok(sections) => return Ok(sections),
        Err(fault) => fault,
    };
    let form = DESCRIPTION.split_once('\n').map_or("", |(_, form)| form);
    Err(unchanged(format!("{fault} Use edit_file, or call apply_patch again with a patch in this form:\n{form}")))
}

/// The cause comes last, since it may end in a file's text.
fn unchanged(cause: impl std::fmt::Display) -> ToolError {
    format!("no file was changed. {cause}").into()
}
