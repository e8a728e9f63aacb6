//! From a log's bytes to its text. Nothing is replaced: a byte that cannot be decoded is an error.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_16BE, UTF_16LE};

use super::fault::Fault;
use crate::base::{Error, Result};

/// JSON starts with an ASCII character, so a zero byte gives away UTF-16 that has no byte-order mark.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] | [_, 0, 0, 0, ..] | [0, 0, 0, ..] => {
            Err(after("", "the file is UTF-32 or binary"))
        }
        [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(bytes, UTF_16LE).map(Cow::Owned),
        [0xFE, 0xFF, ..] | [0, ..] => utf16(bytes, UTF_16BE).map(Cow::Owned),
        [0x1F, 0x8B, ..] | [b'P', b'K', 3, 4, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..] => {
            Err(Fault::new(0, "the file is a gzip, zip or zstd archive. Unpack it first").into_error(""))
        }
        _ => str::from_utf8(bytes).map(Cow::Borrowed).or_else(|error| {
            let (valid, rest) = bytes.split_at(error.valid_up_to());
            let (valid, byte) = (String::from_utf8_lossy(valid), rest.first().copied().unwrap_or_default());
            match error.error_len() {
                // The file ends within a character, and so within a string, which its reader will find.
                None => Ok(valid),
                Some(_) => Err(after(&valid, &format!("the byte 0x{byte:02X} is not UTF-8"))),
            }
        }),
    }
}

fn utf16(bytes: &[u8], encoding: &'static Encoding) -> Result<String> {
    let mut text = String::with_capacity(2 * bytes.len());
    match encoding.new_decoder_without_bom_handling().decode_to_string_without_replacement(bytes, &mut text, true).0 {
        DecoderResult::InputEmpty => Ok(text),
        _ => Err(after(&text, "the file has half a UTF-16 character, or is cut short")),
    }
}

fn after(decoded: &str, problem: &str) -> Error {
    Fault::new(decoded.len(), format!("{problem}. Save the file again as UTF-8")).into_error(decoded)
}
