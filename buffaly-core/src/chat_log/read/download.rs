//! What a user has on disk: a log, or an export as an archive or unpacked. A large export has several files.

use std::{
    fmt::Display,
    fs::{self, File},
    io::Read,
    path::Path,
};

use super::Log;
use crate::base::{Error, Result};

pub(super) fn open(path: &Path) -> Result<Log> {
    let mut export = Export { log: Log::default(), room: Log::MAX_BYTES, parts: 0 };
    if path.is_dir() {
        let entries = fs::read_dir(path).and_then(Iterator::collect::<std::io::Result<Vec<_>>>).map_err(unreadable)?;
        let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| is_part(name)).collect();
        names.sort();
        names.iter().try_for_each(|name| export.add(name, File::open(path.join(name)).map_err(unreadable)?))?;
        return export.into_log();
    }
    // The path may be a pipe, which can be read only once.
    let (mut file, mut start) = (File::open(path).map_err(unreadable)?, Vec::new());
    file.by_ref().take(4).read_to_end(&mut start).map_err(unreadable)?;
    #[cfg(feature = "import-zip")]
    if start == b"PK\x03\x04" {
        export.add_archive(file)?;
        return export.into_log();
    }
    export.read(start.as_slice().chain(file))
}

/// `conversations.json`, or `conversations-000.json` and those after it.
fn is_part(name: &str) -> bool {
    let number = name.strip_prefix("conversations").and_then(|rest| rest.strip_suffix(".json"));
    number.is_some_and(|number| number.chars().all(|c| c == '-' || c.is_ascii_digit()))
}

fn unreadable(cause: impl Display) -> Error {
    Error::invalid(format!("the chat log cannot be read: {cause}"))
}

struct Export {
    log: Log,
    /// How many more bytes may be read. This also ends an endless stream, and an archive that unpacks without end.
    room: usize,
    parts: usize,
}

impl Export {
    fn read(&mut self, source: impl Read) -> Result<Log> {
        let mut bytes = Vec::new();
        source.take(self.room as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        let too_long = || Error::invalid(format!("the chat log is too long; the limit is {} bytes", Log::MAX_BYTES));
        self.room = self.room.checked_sub(bytes.len()).ok_or_else(too_long)?;
        super::read(&bytes)
    }

    fn add(&mut self, name: &str, source: impl Read) -> Result<()> {
        let part = self.read(source).map_err(|error| Error::invalid(format!("in {name}, {error}")))?;
        self.log.conversations.extend(part.conversations);
        self.parts += 1;
        Ok(())
    }

    /// Reads only the conversations, since images can make up gigabytes of the rest.
    #[cfg(feature = "import-zip")]
    fn add_archive(&mut self, file: File) -> Result<()> {
        use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipArchive};

        let damaged = |cause| Error::invalid(format!("the zip archive is damaged ({cause}). Download it again"));
        let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
        let archive = ZipArchive::from_file(file, &mut buffer).map_err(damaged)?;
        let (mut entries, mut parts) = (archive.entries(&mut buffer), Vec::new());
        while let Some(entry) = entries.next_entry().map_err(damaged)? {
            let path = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
            if let Some(name) = path.rsplit(['/', '\\']).next().filter(|name| is_part(name)) {
                parts.push((name.to_owned(), entry.compression_method(), entry.wayfinder()));
            }
        }
        parts.sort_by(|one, other| one.0.cmp(&other.0));
        for (name, method, place) in parts {
            let entry = archive.get_entry(place).map_err(damaged)?;
            let unpacked: Box<dyn Read> = match method {
                CompressionMethod::STORE => Box::new(entry.reader()),
                CompressionMethod::DEFLATE => Box::new(flate2::read::DeflateDecoder::new(entry.reader())),
                _ => {
                    return Err(Error::invalid(format!("{name} is not packed with Deflate. Unpack the archive first")));
                }
            };
            self.add(&name, entry.verifying_reader(unpacked))?;
        }
        Ok(())
    }

    fn into_log(self) -> Result<Log> {
        const NONE: &str = "it holds no conversations.json. Give the export that has one, or a single log's file";
        if self.parts == 0 { Err(Error::invalid(NONE)) } else { Ok(self.log) }
    }
}
