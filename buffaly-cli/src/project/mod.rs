//! What the command keeps for a project. All of it lies in the user's data folder, where no repository can put anything.

mod takeover;

use std::{
    fs::{self, DirBuilder},
    io,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use crate::{
    failure::{Failure, Result},
    paths,
    terminal::note,
};

/// The file that says whose data a folder holds: the project's identity, and on a second line its path.
const MARKER: &str = "project";
/// The file that lists the paths that the project had before it was renamed, one on each line.
const FORMER_PATHS: &str = "former-paths";

/// The folder of a settings file, or where one would be.
#[derive(Clone, Debug)]
pub(crate) struct Project {
    pub(crate) folder: PathBuf,
    /// Holds every project's data.
    pub(crate) home: PathBuf,
    /// Holds this one's store, index, logs and trust.
    pub(crate) data: PathBuf,
}

pub(crate) fn digest(text: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(text))
}

impl Project {
    pub(crate) fn at(folder: &Path) -> Result<Self> {
        let homeless = || Failure::usage("this user has no data folder; set XDG_DATA_HOME or HOME");
        let (folder, home) = (paths::real(folder), dirs::data_local_dir().ok_or_else(homeless)?.join("buffaly"));
        let name =
            folder.file_name().unwrap_or_default().to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let data =
            home.join("projects").join(format!("{name:.40}-{:.32}", digest(folder.as_os_str().as_encoded_bytes())));
        let project = Self { folder, home, data };
        if !project.data.exists() {
            project.follow_a_move();
        }
        project.mark();
        Ok(project)
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.data.join("buffaly.db")
    }

    /// Says in the data folder, once that exists, which project it is for. Only a move depends on it.
    pub(crate) fn mark(&self) {
        let text = format!("{}\n{}", identity(&self.folder).unwrap_or_default(), self.folder.display());
        if fs::read_to_string(self.data.join(MARKER)).ok().as_ref() != Some(&text) {
            let _ = fs::write(self.data.join(MARKER), text);
        }
    }

    /// A project's folder that was renamed keeps its sessions.
    fn follow_a_move(&self) {
        let Some(own) = identity(&self.folder) else { return };
        for other in fs::read_dir(self.home.join("projects")).into_iter().flatten().flatten() {
            let marker = fs::read_to_string(other.path().join(MARKER)).unwrap_or_default();
            if let Some((_, old)) = marker.split_once('\n').filter(|(its, old)| *its == own && !Path::new(old).exists())
                && fs::rename(other.path(), &self.data).is_ok()
            {
                let earlier = fs::read_to_string(self.data.join(FORMER_PATHS)).unwrap_or_default();
                let _ = fs::write(self.data.join(FORMER_PATHS), format!("{old}\n{earlier}"));
                return note(&format!("This folder was {old} before, and keeps the sessions that it had there."));
            }
        }
    }

    /// Where a path is now, if it lay in this project under a name that is gone.
    pub(crate) fn moved(&self, path: &str) -> Option<String> {
        let former = fs::read_to_string(self.data.join(FORMER_PATHS)).ok()?;
        let mut gone = former.lines().filter(|old| !Path::new(old).exists());
        let rest = gone.find_map(|old| Path::new(path).strip_prefix(old).ok())?;
        let now = self.folder.iter().chain(rest).collect::<PathBuf>().into_os_string().into_string().ok()?;
        if self.knows(path) {
            self.learn(&now);
        }
        Some(now)
    }

    /// Whether this user has accepted the settings with this digest here.
    pub(crate) fn trusts(&self, file: &Path, digest: &str) -> bool {
        fs::read_to_string(self.trust_record(file)).is_ok_and(|trusted| trusted == digest)
    }

    pub(crate) fn trust(&self, file: &Path, digest: &str) -> Result<()> {
        let record = self.trust_record(file);
        let written = create_private(&self.data).and_then(|()| fs::write(&record, digest));
        written.map_err(|cause| Failure::Failed(format!("cannot write {}: {cause}", record.display())))
    }

    fn trust_record(&self, file: &Path) -> PathBuf {
        self.data.join(format!("{}.trusted", file.file_name().unwrap_or_default().display()))
    }

    /// Whether this user has named a place, such as a folder or an address with a key, in any project.
    pub(crate) fn knows(&self, place: &str) -> bool {
        self.home.join("known").join(digest(place)).exists()
    }

    /// If it cannot be written, later commands only need to be told the place again.
    pub(crate) fn learn(&self, place: &str) {
        let folder = self.home.join("known");
        if !self.knows(place) {
            let _ = create_private(&folder).and_then(|()| fs::write(folder.join(digest(place)), ""));
        }
    }
}

pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// What a folder keeps when it is renamed, and a copy of it lacks.
fn identity(folder: &Path) -> Option<String> {
    let metadata = fs::metadata(folder).ok()?;
    #[cfg(unix)]
    let number = std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let number = 0;
    Some(format!("{number} {}", metadata.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos()))
}
