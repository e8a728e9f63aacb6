//! Turns a refused `write_file` into the `edit_file` that makes the same change.

use buffaly_core::tool::ToolOutput;
use memchr::memmem;
use serde_json::Value;

use super::{faithful, text};
use crate::confine::{Place, Scope};

/// A longer edit is not spelt out.
const LONGEST: usize = 600;
pub(super) const ADVICE: &str = "Use edit_file, with only the part to change as old_text and new_text.";

/// The call to make, if the change lies in one place and touches nothing hidden, or else general advice.
pub(super) fn advice(scope: &Scope, place: &Place, old: &[u8], new: &str) -> String {
    let (scrubbed, new) = (text::scrub(scope, old), ToolOutput::unquote(new).replace("\r\n", "\n"));
    // A model writes a Latin-1 letter back as it was shown, or as it guesses it.
    let views = [text::show(&scrubbed), encoding_rs::WINDOWS_1252.decode_without_bom_handling(&scrubbed).0];
    let views = views.map(|view| view.replace("\r\n", "\n"));
    let separators: [fn(char) -> bool; 2] = [|letter| letter == '\n', char::is_whitespace];
    let edits = separators.iter().flat_map(|separator| views.iter().map(|view| changed_part(view, &new, *separator)));
    let mut usable = edits.filter(|(from, to)| {
        (1..LONGEST).contains(&from.len())
            && to.len() < LONGEST
            && from != to
            && memmem::find_iter(old, from).count() == 1
            && faithful::added_stand_in(scope, from.as_bytes(), to).is_none()
            && (to.is_ascii() || str::from_utf8(old).is_ok())
    });
    let Some((from, to)) = usable.next() else { return ADVICE.to_owned() };
    let [path, from, to] = [place.to_string(), from, to].map(Value::from);
    format!(r#"Make this change with edit_file: {{"path": {path}, "old_text": {from}, "new_text": {to}}}"#)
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
