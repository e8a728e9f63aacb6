//! Noticing that a text has fallen into a loop.

use crate::base::text;
use crate::model::Finish;

/// The longest piece whose repetition is caught, in bytes.
const LONGEST_PIECE: usize = 2000;
/// How many bytes may arrive between two looks at a text's end.
pub(super) const STRIDE: usize = 256;
const REPEATS: usize = 16;
/// The most bytes that it takes to show a loop.
pub(super) const LONGEST_LOOP: usize = LONGEST_PIECE * REPEATS;
/// Less evidence will do where the loop ran until the output limit.
const AT_THE_LIMIT: (usize, usize) = (4, 200);

/// Where the second of the repeats begins, if one piece is repeated for at least `limit` bytes anywhere in the text.
pub(super) fn find(text: &str, finish: Finish, limit: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut ends = (limit..bytes.len()).step_by(STRIDE).chain([bytes.len()]);
    let start = ends.find_map(|end| at_the_end(&bytes[..end], limit));
    let at_the_limit = || repeats(bytes, AT_THE_LIMIT.0, AT_THE_LIMIT.1).filter(|_| limit < usize::MAX);
    let start = if finish == Finish::Length { start.or_else(at_the_limit) } else { start }?;
    Some(text::head(text, start).len())
}

/// The same for a loop that goes on to the text's last byte.
pub(super) fn at_the_end(text: &[u8], limit: usize) -> Option<usize> {
    repeats(text, REPEATS, limit)
}

fn repeats(text: &[u8], times: usize, bytes: usize) -> Option<usize> {
    if text.len() < bytes {
        return None;
    }
    (1..=LONGEST_PIECE.min(text.len() / times)).find_map(|piece| {
        let needed = &text[text.len() - (piece * times).max(bytes)..];
        if needed[piece..] != needed[..needed.len() - piece] {
            return None;
        }
        let pairs = text.iter().rev().zip(text.iter().rev().skip(piece));
        Some(text.len() - pairs.take_while(|(later, earlier)| later == earlier).count())
    })
}
