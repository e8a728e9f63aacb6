//! The folder that holds a tenant's export.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use tokio::fs::{self, File};
use tokio::io::{AsyncWriteExt, BufReader, BufWriter};

use crate::base::{Error, ErrorKind, Result, Tenant, json};

/// It is written last, and names the tenant and the files of its teams.
const CONTENTS: &str = "tenant.json";
pub(super) const TEAM: &str = "team-";

/// Users keep these, so the JSON form never changes.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Contents {
    pub(super) tenant: Tenant,
    pub(super) teams: BTreeSet<String>,
}

/// Each of its files appears whole or not at all.
pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    const OWNER: &str = "tenant.txt";
    const PARTIAL: &str = "partial";

    /// Makes sure that it is new, empty or this tenant's.
    pub(super) async fn claim(path: &Path, tenant: &Tenant) -> Result<Self> {
        let folder = Self(path.to_owned());
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        builder.mode(0o700);
        builder.recursive(true).create(path).await.map_err(folder.fault())?;
        if folder.names().await?.iter().all(|name| name == Self::PARTIAL) {
            folder.write(Self::OWNER, tenant.as_str()).await?;
        } else if !fs::read(path.join(Self::OWNER)).await.is_ok_and(|owner| owner == tenant.as_str().as_bytes()) {
            let message = format!("{} has other files than an export of the tenant \"{tenant}\"", path.display());
            return Err(Error::new(ErrorKind::Conflict, message + "; give a new or empty folder"));
        }
        Ok(folder)
    }

    /// Says what the export has, and only then removes the files of the last one.
    pub(super) async fn close(&self, contents: &Contents) -> Result<()> {
        self.write(CONTENTS, &json::to_text(contents)).await?;
        #[cfg(unix)]
        File::open(&self.0).await.map_err(self.fault())?.sync_all().await.map_err(self.fault())?;
        for name in self.names().await? {
            if name.starts_with(TEAM) && name.ends_with(".jsonl") && !contents.teams.contains(&name) {
                fs::remove_file(self.0.join(name)).await.map_err(self.fault())?;
            }
        }
        Ok(())
    }

    pub(super) async fn contents(&self) -> Result<Contents> {
        let unfinished = || Error::invalid(format!("{} has no finished export of a tenant", self.0.display()));
        let contents = fs::read(self.0.join(CONTENTS)).await.map_err(|cause| unfinished().because(cause))?;
        serde_json::from_slice(&contents).map_err(|cause| unfinished().because(cause))
    }

    pub(super) async fn has(&self, name: &str) -> Result<bool> {
        fs::try_exists(self.0.join(name)).await.map_err(self.fault())
    }

    async fn names(&self) -> Result<Vec<String>> {
        let (mut entries, mut names) = (fs::read_dir(&self.0).await.map_err(self.fault())?, Vec::new());
        while let Some(entry) = entries.next_entry().await.map_err(self.fault())? {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
        Ok(names)
    }

    pub(super) async fn open(&self, name: &str) -> Result<BufReader<File>> {
        let missing = || Error::invalid(format!("{} lacks the file {name:?} of its export", self.0.display()));
        let name = Path::new(name).file_name().ok_or_else(missing)?;
        File::open(self.0.join(name)).await.map(BufReader::new).map_err(|cause| missing().because(cause))
    }

    async fn write(&self, name: &str, text: &str) -> Result<()> {
        let mut file = self.begin().await?;
        file.write_all(text.as_bytes()).await.map_err(self.fault())?;
        self.finish(file, name).await
    }

    pub(super) async fn begin(&self) -> Result<BufWriter<File>> {
        let mut options = File::options();
        #[cfg(unix)]
        options.mode(0o600);
        let opened = options.write(true).create(true).truncate(true).open(self.0.join(Self::PARTIAL)).await;
        opened.map(BufWriter::new).map_err(self.fault())
    }

    pub(super) async fn finish(&self, mut file: BufWriter<File>, name: &str) -> Result<()> {
        file.flush().await.map_err(self.fault())?;
        file.into_inner().sync_all().await.map_err(self.fault())?;
        fs::rename(self.0.join(Self::PARTIAL), self.0.join(name)).await.map_err(self.fault())
    }

    pub(super) fn fault(&self) -> impl FnOnce(io::Error) -> Error {
        |cause| Error::new(ErrorKind::Other, format!("cannot use the folder {}", self.0.display())).because(cause)
    }
}
