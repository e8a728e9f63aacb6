//! Turns a refused write or edit into the `edit_file` that makes the same change.

use buffaly_core::tool::ToolOutput;
use memchr::memmem;
use serde_json::Value;

use super::{faithful, text};
use crate::confine::{Place, Scope};

/// A longer edit is not spelt out.
const LONGEST: usize = 600;
pub(super) const ADVICE: &str = "Use edit_file, with only the part to change as old_text and new_text.";

/// A file's text as a model may write it back: a Latin-1 letter as it was shown, or as the model guesses it.
fn views(scope: &Scope, file: &[u8]) -> [String; 2] {
    let scrubbed = text::scrub(scope, file);
    let views = [text::show(&scrubbed), encoding_rs::WINDOWS_1252.decode_without_bom_handling(&scrubbed).0];
    views.map(|view| view.replace("\r\n", "\n"))
}

fn plain(written: &str) -> String {
    ToolOutput::unquote(written).replace("\r\n", "\n")
}

/// Whether the text is the file's own, as the model sees that.
pub(super) fn is_unchanged(scope: &Scope, file: &[u8], new: &str) -> bool {
    views(scope, file).iter().any(|view| view.trim_end() == plain(new).trim_end())
}

/// What to do in place of writing the whole file.
pub(super) fn advice(scope: &Scope, place: &Place, file: &[u8], new: &str) -> String {
    let edit = views(scope, file).iter().find_map(|view| narrower_edit(scope, place, file, view, new));
    edit.unwrap_or_else(|| ADVICE.to_owned())
}

/// The call that changes `old` to `new`, if they differ in one place of the file and in nothing hidden.
pub(super) fn narrower_edit(scope: &Scope, place: &Place, file: &[u8], old: &str, new: &str) -> Option<String> {
    let separators: [fn(char) -> bool; 2] = [|letter| letter == '\n', char::is_whitespace];
    let mut edits = separators.into_iter().map(|separator| changed_part(old, &plain(new), separator));
    let (from, to) = edits.find(|(from, to)| {
        (1..LONGEST).contains(&from.len())
            && to.len() < LONGEST
            && from != to
            && memmem::find_iter(file, from).count() == 1
            && faithful::added_stand_in(scope, from.as_bytes(), to).is_none()
            && (to.is_ascii() || str::from_utf8(file).is_ok())
    })?;
    let [path, from, to] = [place.to_string(), from, to].map(Value::from);
    Some(format!(r#"Make this change with edit_file: {{"path": {path}, "old_text": {from}, "new_text": {to}}}"#))
}

/// Both texts without the pieces that they begin and end with alike. An insertion keeps a neighbour to find it by.
fn changed_part(old: &str, new: &str, separator: fn(char) -> bool) -> (String, String) {
    let texts = [old, new].map(|text| format!("{}\n", text.trim_end()));
    let [old, new] = texts.each_ref().map(|text| text.split_inclusive(separator).collect::<Vec<_>>());
    let mut start = old.iter().zip(&new).take_while(|(one, other)| one == other).count();
    let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    let mut end = ends.take_while(|(one, other)| one == other).count();
    if start + end == old.len().min(new.len()) {
        match start.checked_sub(1) {
            Some(earlier) => start = earlier,
            None => end = end.saturating_sub(1),
        }
    }
    let part = |pieces: &[&str]| pieces[start..pieces.len() - end].concat().trim_end().to_owned();
    (part(&old), part(&new))
}
