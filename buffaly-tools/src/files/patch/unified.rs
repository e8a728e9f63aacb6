//! Reads a unified diff, with or without Git's headers. Text around it, such as a fence or a heredoc, is passed over.

use super::section::{Action, Section, fault, looks_like_a_hunk};

const NO_FILE: &str = "/dev/null";
/// Git's headers for what a patch cannot do here. Passing over them would report a success that is none.
const UNSUPPORTED: [&str; 6] =
    ["old mode ", "new mode ", "new file mode ", "copy from ", "GIT binary patch", "Binary files "];
const IGNORED: [&str; 4] = ["index ", "similarity index ", "dissimilarity index ", "rename from "];

pub(super) fn parse(patch: &str) -> Result<Vec<Section>, String> {
    let lines: Vec<_> = patch.lines().collect();
    let starts = |index: usize, start: &str| lines.get(index).is_some_and(|line| line.starts_with(start));
    let (mut sections, mut open) = (Vec::new(), None::<Section>);
    let mut heredoc = None;
    let mut rest = lines.iter().copied().enumerate();
    while let Some((index, line)) = rest.next() {
        let refuse = |problem| fault(index, line, problem);
        let is_in_header = open.as_ref().is_some_and(|section| section.hunks.is_empty());
        if let Some(names) = line.strip_prefix("diff --git ") {
            sections.extend(open.replace(Section::new(one_name(names), Action::Update)));
        } else if starts(index, "--- ") && starts(index + 1, "+++ ") && (open.is_none() || starts(index + 2, "@@")) {
            let new = rest.next().map_or("", |(_, new)| new);
            let section = between(&line[4..], &new[4..]);
            match &open {
                // Git's own headers have said more.
                Some(Section { action: Action::Move(_), .. }) if is_in_header => {}
                Some(earlier) if is_in_header && (earlier.path.is_empty() || earlier.path == section.path) => {
                    open = Some(section);
                }
                _ => sections.extend(open.replace(section)),
            }
        } else if line == "-- " && lines.get(index + 1).is_some_and(|next| next.starts_with(char::is_numeric))
            || heredoc == Some(line.trim_end())
            || ["```", "~~~", "*** End Patch", "diff ", "Index: "].iter().any(|start| line.starts_with(start))
        {
            sections.extend(open.take());
        } else if let Some(section) = &mut open {
            match line {
                _ if line.starts_with("@@") => section.start_hunk(line),
                _ if is_in_header => read_header(section, line).map_err(refuse)?,
                _ => section.push(line).map_err(refuse)?,
            }
        } else if line.starts_with("@@") || looks_like_a_hunk(line) && !sections.is_empty() {
            return Err(refuse("belongs to no file"));
        } else if line.starts_with("Binary files ") {
            return Err(refuse("needs a command, so leave it out"));
        } else if let Some((_, word)) = line.split_once("<<") {
            heredoc = word.split(['\'', '"', '-', ' ']).find(|word| !word.is_empty());
        }
    }
    sections.extend(open);
    Ok(sections)
}

fn read_header(section: &mut Section, line: &str) -> Result<(), &'static str> {
    if let Some(path) = line.strip_prefix("rename from ") {
        section.path = unquote(path);
    }
    match line {
        "new file mode 100644" => section.action = Action::Add,
        _ if line.starts_with("deleted file mode ") => section.action = Action::Delete,
        _ if line.starts_with("rename to ") => section.action = Action::Move(unquote(&line["rename to ".len()..])),
        _ if UNSUPPORTED.iter().any(|start| line.starts_with(start)) => {
            return Err("needs a command: a patch sets no modes, and handles no copies or binary data. Leave it out");
        }
        _ if line.is_empty() || IGNORED.iter().any(|start| line.starts_with(start)) => {}
        _ => section.push(line)?,
    }
    Ok(())
}

/// The section that the lines `--- old` and `+++ new` open. Two names mean that `old` is a copy, such as `a.orig`.
fn between(old: &str, new: &str) -> Section {
    let [old, new] = [old, new].map(|name| unquote(name.split('\t').next().unwrap_or(name)));
    let has_prefixes = (old == NO_FILE || old.starts_with("a/")) && (new == NO_FILE || new.starts_with("b/"));
    let [old, new] = [&old, &new].map(|name| if has_prefixes && name != NO_FILE { &name[2..] } else { name });
    match (old, new) {
        (NO_FILE, new) => Section::new(new, Action::Add),
        (old, NO_FILE) => Section::new(old, Action::Delete),
        (old, new) if has_prefixes && old != new => Section::new(old, Action::Move(new.to_owned())),
        (_, new) => Section::new(new, Action::Update),
    }
}

/// The file of `a/NAME b/NAME`, where the name may have spaces. Other headers name the files of a move.
fn one_name(names: &str) -> String {
    let halves = names.split_at_checked(names.len() / 2).and_then(|(old, new)| Some((old, new.strip_prefix(' ')?)));
    let section = halves.map(|(old, new)| between(old, new));
    section.filter(|section| section.action == Action::Update).map(|section| section.path).unwrap_or_default()
}

/// Git writes a name with unusual bytes as a C string.
fn unquote(name: &str) -> String {
    let name = name.trim();
    let Some(quoted) = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) else { return name.to_owned() };
    let (mut rest, mut bytes) = (quoted.bytes(), Vec::new());
    while let Some(byte) = rest.next() {
        bytes.push(match (byte == b'\\').then(|| rest.next()).flatten() {
            Some(first @ b'0'..=b'3') => {
                rest.by_ref().take(2).fold(first - b'0', |number, digit| number << 3 | digit & 7)
            }
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            escaped => escaped.unwrap_or(byte),
        });
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
