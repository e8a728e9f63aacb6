//! Quantized matrices on disk, so that a model is quantized only once.
//!
//! Each is a file of its own: a stamp of the weights that it was made from, then its blocks. The shelf
//! only saves time, so a file that is absent, stale or cannot be written is no error.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use ring::digest::{Context, Digest, SHA256, SHA256_OUTPUT_LEN};

const FOLDER: &str = "buffaly-quantized";

pub(super) struct Shelf {
    folder: PathBuf,
    stamp: Digest,
}

impl Shelf {
    /// The shelf for the model that has these files of weights.
    pub(super) fn open<'a>(cache: &Path, sources: impl Iterator<Item = &'a Path>) -> io::Result<Self> {
        let (mut name, mut stamp) = (Context::new(&SHA256), Context::new(&SHA256));
        for source in sources {
            let about = fs::metadata(source)?;
            name.update(source.canonicalize()?.as_os_str().as_encoded_bytes());
            stamp.update(&about.len().to_le_bytes());
            stamp.update(&about.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_le_bytes());
        }
        let name: String = name.finish().as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Self { folder: cache.join(FOLDER).join(name), stamp: stamp.finish() })
    }

    pub(super) fn read(&self, name: &str, blocks: &mut [u8]) -> io::Result<()> {
        let (mut file, mut stamp) = (File::open(self.folder.join(name))?, [0; SHA256_OUTPUT_LEN]);
        file.read_exact(&mut stamp)?;
        if stamp != self.stamp.as_ref() || file.metadata()?.len() != (stamp.len() + blocks.len()) as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        file.read_exact(blocks)
    }

    /// The file gets its name only once it is whole, since another process may be loading the same model.
    pub(super) fn write(&self, name: &str, blocks: &[u8]) {
        let draft = self.folder.join(format!(".{:x}", fastrand::u64(..)));
        let write = || {
            fs::create_dir_all(&self.folder)?;
            let mut file = File::create(&draft)?;
            file.write_all(self.stamp.as_ref())?;
            file.write_all(blocks)?;
            file.sync_all()?;
            fs::rename(&draft, self.folder.join(name))
        };
        if write().is_err() {
            let _ = fs::remove_file(&draft);
        }
    }
}
