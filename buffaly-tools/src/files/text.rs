//! Text files as they are found: byte-order marks, UTF-16, legacy encodings and endless lines.

use std::{
    borrow::Cow,
    fmt::Write,
    io::{self, BufRead, BufReader, Cursor, Read},
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::confine::{self, Place, Scope};

/// How much of a file's start decides whether it is binary.
pub(super) const SAMPLE: usize = 8192;
pub(super) const LONGEST_LINE: usize = 1 << 20;

/// How a file stores its text, as far as its byte-order mark tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    /// UTF-8, or a legacy encoding that extends ASCII.
    Unmarked,
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    pub(super) fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0xEF, 0xBB, 0xBF, ..] => Self::Utf8,
            // UTF-32's mark begins like that of UTF-16.
            [0xFF, 0xFE, 0, 0, ..] => Self::Unmarked,
            [0xFF, 0xFE, ..] => Self::Utf16Le,
            [0xFE, 0xFF, ..] => Self::Utf16Be,
            _ => Self::Unmarked,
        }
    }

    /// A whole file's text, such that [`encode`](Self::encode) gives back the same bytes.
    pub(super) fn decode(self, bytes: &[u8]) -> io::Result<Cow<'_, [u8]>> {
        let encoding = match self {
            Self::Unmarked => return Ok(bytes.into()),
            Self::Utf8 => return Ok(bytes[3..].into()),
            Self::Utf16Le => encoding_rs::UTF_16LE,
            Self::Utf16Be => encoding_rs::UTF_16BE,
        };
        match encoding.decode_without_bom_handling_and_without_replacement(&bytes[2..]) {
            Some(text) => Ok(text.into_owned().into_bytes().into()),
            None => Err(io::Error::other("its UTF-16 is damaged, so an edit would lose data. Repair it first")),
        }
    }

    pub(super) fn encode(self, text: &[u8]) -> Vec<u8> {
        let unit = match self {
            Self::Unmarked => return text.into(),
            Self::Utf8 => return ["\u{FEFF}".as_bytes(), text].concat(),
            Self::Utf16Le => u16::to_le_bytes,
            Self::Utf16Be => u16::to_be_bytes,
        };
        [0xFEFF].into_iter().chain(String::from_utf8_lossy(text).encode_utf16()).flat_map(unit).collect()
    }
}

/// Fails with [`io::ErrorKind::InvalidData`] if decoded bytes look binary.
pub(super) fn require_text(decoded: &[u8]) -> io::Result<()> {
    if decoded.iter().take(SAMPLE).any(|&byte| byte == 0) {
        let reason = "it is binary, UTF-32, or UTF-16 without a byte-order mark. Convert it to UTF-8 text first";
        return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
    }
    Ok(())
}

/// The bytes as text, with `\xNN` for those that are not UTF-8. It borrows if there are none.
pub(super) fn show(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02X}");
        }
    }
    text.into()
}

/// Bytes that come from elsewhere than a file of the workspace, as text. They may be cut inside a character.
pub(crate) fn readable(bytes: &[u8]) -> io::Result<String> {
    let mut decoded = Vec::new();
    decoder(bytes).read_to_end(&mut decoded)?;
    require_text(&decoded).map(|()| show(&decoded).into_owned())
}

fn decoder(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// The bytes without secrets, in whatever encoding they are.
pub(super) fn scrub<'a>(scope: &Scope, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    if bytes.utf8_chunks().all(|chunk| matches!(scope.scrub(chunk.valid()), Cow::Borrowed(_))) {
        return bytes.into();
    }
    let pieces =
        bytes.utf8_chunks().flat_map(|chunk| [scope.scrub(chunk.valid()).as_bytes(), chunk.invalid()].concat());
    pieces.collect()
}

/// The start of the character that holds this offset, or the end of the bytes.
pub(super) fn character_start(bytes: &[u8], offset: usize) -> usize {
    let offset = offset.min(bytes.len());
    let starts = |&at: &usize| bytes.get(at).is_none_or(|byte| byte & 0xC0 != 0x80);
    (offset.saturating_sub(3)..=offset).rev().find(starts).unwrap_or(offset)
}

/// A text file's lines, decoded, in bounded memory.
pub(super) struct Lines<'a> {
    scope: &'a Scope,
    reader: BufReader<Box<dyn Read>>,
    buffer: Vec<u8>,
    count: u64,
    file_size: u64,
}

pub(super) struct Line<'a> {
    pub(super) number: u64,
    /// With its ending, unless it was cut.
    pub(super) bytes: &'a [u8],
    /// How many bytes were left out of a line longer than [`LONGEST_LINE`].
    pub(super) cut: usize,
}

impl Line<'_> {
    /// The line without its ending.
    pub(super) fn content(&self) -> &[u8] {
        let content = self.bytes.strip_suffix(b"\n").unwrap_or(self.bytes);
        content.strip_suffix(b"\r").unwrap_or(content)
    }
}

impl<'a> Lines<'a> {
    pub(super) fn open(scope: &'a Scope, place: &Place) -> io::Result<Self> {
        let file = scope.open_file(place)?;
        let file_size = file.metadata()?.len();
        let mut decoded = decoder(file);
        let mut sample = Vec::new();
        decoded.by_ref().take(confine::KEY_SAMPLE).read_to_end(&mut sample)?;
        require_text(&sample)?;
        if buffaly_core::secrets::holds_a_private_key(&sample) && !scope.is_cleared(place) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it holds a private key"));
        }
        let reader: Box<dyn Read> = Box::new(Cursor::new(sample).chain(decoded));
        Ok(Self { scope, reader: BufReader::new(reader), buffer: Vec::new(), count: 0, file_size })
    }

    /// How many lines have been read.
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn file_size(&self) -> u64 {
        self.file_size
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        self.buffer.clear();
        let mut length = 0;
        loop {
            if self.reader.buffer().is_empty() {
                self.scope.check_cancelled()?;
            }
            let available = self.reader.fill_buf()?;
            let ending = memchr::memchr(b'\n', available);
            let taken = ending.map_or(available.len(), |at| at + 1);
            if self.buffer.len() <= LONGEST_LINE {
                self.buffer.extend_from_slice(&available[..taken]);
            }
            self.reader.consume(taken);
            length += taken;
            if ending.is_some() || taken == 0 {
                break;
            }
        }
        if length == 0 {
            return Ok(None);
        }
        self.count += 1;
        let mut kept = character_start(&self.buffer, LONGEST_LINE);
        if length > kept {
            self.buffer = scrub(self.scope, &self.buffer).into_owned();
            kept = character_start(&self.buffer, LONGEST_LINE);
        }
        Ok(Some(Line { number: self.count, bytes: &self.buffer[..kept], cut: length.saturating_sub(kept) }))
    }
}
