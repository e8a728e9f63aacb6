//! Reads the format that starts with `*** Begin Patch`. Text around it, such as a fence or a heredoc, is passed over.

use super::section::{Action, Section, fault, looks_like_a_hunk};

pub(super) fn has_a_header(patch: &str) -> bool {
    patch.lines().any(|line| header(line).is_some())
}

fn header(line: &str) -> Option<Section> {
    let (verb, path) = line.strip_prefix("*** ")?.split_once(" File:")?;
    let action = match verb {
        "Add" => Action::Add,
        "Update" => Action::Update,
        "Delete" => Action::Delete,
        _ => return None,
    };
    Some(Section::new(path.trim(), action))
}

pub(super) fn parse(patch: &str) -> Result<Vec<Section>, String> {
    let (mut sections, mut open) = (Vec::new(), None::<Section>);
    let mut has_begun = false;
    let mut lines = patch.lines().enumerate().peekable();
    while let Some((index, line)) = lines.next() {
        let refuse = |problem| fault(index, line, problem);
        if let Some(next) = header(line) {
            sections.extend(open.replace(next));
            continue;
        }
        let marker = line.strip_prefix("***").map(|marker| marker.trim_matches([' ', '\t', '*']));
        match (marker, &mut open) {
            (Some("Begin Patch"), _) => has_begun = true,
            (Some("End Patch"), _) => {
                sections.extend(open.take());
                has_begun = false;
            }
            (Some("End of File"), Some(section)) => {
                if let Some(hunk) = section.hunks.last_mut() {
                    hunk.is_at_end = true;
                }
            }
            (Some(marker), section) => match marker.strip_prefix("Move to:").zip(section.as_mut()) {
                Some((path, section)) if section.action == Action::Update => {
                    section.action = Action::Move(path.trim().to_owned());
                }
                Some(_) => return Err(refuse("must follow `*** Update File:`, once")),
                None => return Err(refuse("is not a header that can stand here")),
            },
            (None, None) if looks_like_a_hunk(line) && (has_begun || !sections.is_empty()) => {
                return Err(refuse("belongs to no file"));
            }
            (None, None) => {}
            (None, Some(section)) if line.starts_with("@@") => section.start_hunk(line),
            (None, Some(section)) => {
                // Some models name the file again, as a unified diff does.
                let is_repeat = section.hunks.is_empty()
                    && line.starts_with("--- ")
                    && lines.next_if(|(_, next)| next.starts_with("+++ ")).is_some();
                if !is_repeat {
                    section.push(line).map_err(refuse)?;
                }
            }
        }
    }
    if has_begun {
        return Err("The patch may be cut short: it needs the line `*** End Patch`, with nothing before it.".into());
    }
    sections.extend(open);
    Ok(sections)
}
