//! The only way from a path that a model wrote to a file.
//!
//! A path is first resolved to one without links or `..`, and judged in that form. It is then opened
//! through cap-std, a name at a time and following no link, so that what is opened is what was judged
//! even if the tree changed in between.

pub(crate) mod obeyed;
mod place;
mod protection;
mod resolve;

use std::{
    borrow::Cow,
    ffi::OsStr,
    io,
    path::{Component, Path, PathBuf},
};

use buffaly_core::{
    secrets::{holds_a_private_key, is_credential_file},
    tool::{ToolCall, ToolError},
};
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::{
    ambient_authority,
    fs::{Dir, File, Metadata, OpenOptions},
};
pub(crate) use place::Place;
use protection::Protection;
pub(crate) use protection::{fold, has_reserved_name, protected_paths};
pub(crate) use resolve::{passes_through, real};

use crate::Workspace;

const LONGEST_PATH: usize = 4096;
/// How much of a file is looked through for a private key.
pub(crate) const KEY_SAMPLE: u64 = 64 << 10;

/// The name of a patch's journal, and how those of its drafts and backups start.
pub(crate) const PATCH_FILES: &str = ".buffaly-patch";

/// Tells whether nobody waits for the work any more.
type Cancelled = dyn Fn() -> bool;

/// What one call of a file tool may reach. Links and protected paths are looked at afresh for each call.
pub(crate) struct Scope {
    root: PathBuf,
    dir: Dir,
    protection: Protection,
    /// What the host has declared harmless, folded.
    exposed: Vec<PathBuf>,
    obeyed: Vec<PathBuf>,
    /// Absent where code looks by itself, as for a report.
    call: Option<ToolCall>,
    cancelled: Box<Cancelled>,
}

impl Scope {
    pub(crate) fn new(workspace: &Workspace, cancelled: impl Fn() -> bool + 'static) -> Result<Self, ToolError> {
        let Workspace { root, exposed, obeyed, .. } = workspace;
        let dir = Dir::open_ambient_dir(root, ambient_authority())
            .map_err(|error| format!("cannot open the workspace `{}`: {error}. Tell the user.", root.display()))?;
        Ok(Self {
            root: root.into(),
            dir,
            protection: Protection::new(workspace),
            exposed: exposed.iter().map(|path| protection::fold(path)).collect(),
            obeyed: obeyed.clone(),
            call: None,
            cancelled: Box::new(cancelled),
        })
    }

    pub(crate) fn of_call(workspace: &Workspace, call: ToolCall) -> Result<Self, ToolError> {
        let watched = call.clone();
        Ok(Self { call: Some(call), ..Self::new(workspace, move || watched.is_cancelled())? })
    }

    pub(crate) fn call(&self) -> Option<&ToolCall> {
        self.call.as_ref()
    }

    pub(crate) fn absolute(&self, place: &Place) -> PathBuf {
        self.root.join(place.path())
    }

    /// Text without secrets, for whatever may be cut before the runtime sees it.
    pub(crate) fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.call.as_ref().map_or(text.into(), |call| call.scope().secrets().scrub_result(text))
    }

    /// Whether a person has approved the call, or the host has declared this place harmless.
    pub(crate) fn is_cleared(&self, place: &Place) -> bool {
        self.call.as_ref().is_some_and(ToolCall::is_approved) || self.is_exposed(place)
    }

    fn is_exposed(&self, place: &Place) -> bool {
        self.exposed.iter().any(|exposed| protection::fold(&self.absolute(place)).starts_with(exposed))
    }

    /// Whether a change to it takes a person's approval, be this call approved or not.
    pub(crate) fn needs_a_person(&self, place: &Place) -> bool {
        !self.is_exposed(place) && (self.is_obeyed("", place) || self.is_secret("", place))
    }

    /// Whether its name says that it holds credentials, which this call may not see.
    pub(crate) fn is_withheld(&self, place: &Place) -> bool {
        self.has_secret_name(place, &self.absolute(place)) && !self.is_cleared(place)
    }

    /// A folder of source code may be called `credentials`. The files in a folder are judged by themselves.
    fn has_secret_name(&self, place: &Place, name: &Path) -> bool {
        let name = protection::fold(name);
        is_credential_file(&name) && !(name.ends_with("credentials") && self.absolute(place).is_dir())
    }

    fn is_secret(&self, path: &str, place: &Place) -> bool {
        let has_key = || {
            let mut start = Vec::new();
            let read = self
                .open_file(place)
                .and_then(|file| io::Read::read_to_end(&mut io::Read::take(file, KEY_SAMPLE), &mut start));
            read.is_ok() && holds_a_private_key(&start)
        };
        self.has_secret_name(place, &self.absolute(place)) || self.has_secret_name(place, path.as_ref()) || has_key()
    }

    fn is_obeyed(&self, path: &str, place: &Place) -> bool {
        let own = protection::fold(&self.absolute(place));
        let mut declared = obeyed::paths(&self.root).into_iter().chain(self.obeyed.iter().cloned());
        [place.folded(), protection::fold(path.as_ref())].iter().any(|name| obeyed::has_such_a_name(name))
            || declared
                .any(|path| resolve::resolve(&path).is_ok_and(|real| own.starts_with(protection::fold(&real.path))))
    }

    /// Has a person asked before a file of credentials is used. `path` may be a link that leads to `place`.
    pub(crate) fn ask_if_secret(&self, path: &str, place: &Place) -> Result<(), ToolError> {
        if !self.is_cleared(place) && self.is_secret(path, place) {
            return Err(ToolError::needs_approval(format!("`{place}` may hold credentials")));
        }
        Ok(())
    }

    /// Has a person asked before a file is changed that programs run or agents obey.
    pub(crate) fn ask_if_obeyed(&self, path: &str, place: &Place) -> Result<(), ToolError> {
        if !self.is_cleared(place) && self.is_obeyed(path, place) {
            let also = if self.is_withheld(place) { "may hold credentials, and " } else { "" };
            return Err(ToolError::needs_approval(format!(
                "`{place}` {also}decides what programs run or what agents do"
            )));
        }
        Ok(())
    }

    /// Fails once nobody waits for the result, since nothing else can end the call's thread.
    pub(crate) fn check_cancelled(&self) -> io::Result<()> {
        if (self.cancelled)() { Err(io::Error::other("the call was cancelled")) } else { Ok(()) }
    }

    /// Where a path leads, if that is inside the workspace and not protected. It need not exist.
    pub(crate) fn locate(&self, path: &str) -> Result<Place, ToolError> {
        self.locate_inside(path)?.ok_or_else(|| outside(path).into())
    }

    /// Like [`locate`](Self::locate), but a path that leads outside the workspace gives `None`.
    pub(crate) fn locate_inside(&self, path: &str) -> Result<Option<Place>, ToolError> {
        if path.len() > LONGEST_PATH || path.contains('\0') {
            return Err(format!("a path has at most {LONGEST_PATH} bytes and no NUL character. Correct it.").into());
        }
        let joined = self.root.join(dunce::simplified(Path::new(path)));
        // On Windows, merely looking at a path on a share would contact its server.
        if matches!(joined.components().next(), Some(Component::Prefix(_)))
            && joined.components().next() != self.root.components().next()
        {
            return Ok(None);
        }
        let resolved = resolve::resolve(&joined).map_err(|error| format!("cannot follow `{path}`: {error}."))?;
        let Ok(place) = resolved.path.strip_prefix(&self.root).map(Place::new) else { return Ok(None) };
        let links = resolved.links.iter().filter_map(|link| link.strip_prefix(&self.root).ok());
        let through_protected = links.map(Place::new).any(|link| self.is_protected(&link, None));
        if through_protected || self.is_protected(&place, self.metadata(&place).ok().as_ref()) {
            return Err(format!("`{path}` is protected: file tools cannot read or change it. Work without it.").into());
        }
        Ok(Some(place))
    }

    /// Whether the last name of a path that has been [located](Self::locate) is a symbolic link.
    pub(crate) fn is_link(&self, path: &str) -> bool {
        let path = self.root.join(path);
        let folder = path.parent().and_then(|folder| resolve::resolve(folder).ok());
        folder.zip(path.file_name()).is_some_and(|(folder, name)| folder.path.join(name).is_symlink())
    }

    pub(crate) fn is_protected(&self, place: &Place, metadata: Option<&Metadata>) -> bool {
        protection::has_reserved_name(place.path())
            || protection::is_patch_file(place.path())
            || self.protection.covers(&self.root.join(place.path()))
            || metadata.is_some_and(|metadata| self.protection.is_hard_linked(metadata, &self.dir, &self.cancelled))
    }

    pub(crate) fn metadata(&self, place: &Place) -> io::Result<Metadata> {
        match place.split() {
            Some((parent, name)) => self.open_folder(&parent)?.symlink_metadata(name),
            None => self.dir.dir_metadata(),
        }
    }

    pub(crate) fn open_folder(&self, place: &Place) -> io::Result<Dir> {
        place.path().iter().try_fold(self.dir.try_clone()?, |dir, name| dir.open_dir_nofollow(name))
    }

    /// Opens a folder, making whatever part of its path is missing.
    pub(crate) fn create_folder(&self, place: &Place) -> io::Result<Dir> {
        place.path().iter().try_fold(self.dir.try_clone()?, |dir, name| {
            match dir.create_dir(name) {
                Ok(()) => sync_folder(&dir)?,
                Err(_) if dir.exists(name) => {}
                Err(error) => return Err(error),
            }
            dir.open_dir_nofollow(name)
        })
    }

    pub(crate) fn open_file(&self, place: &Place) -> io::Result<File> {
        let (parent, name) = place.split().ok_or(io::ErrorKind::IsADirectory)?;
        self.open_file_in(&self.open_folder(&parent)?, name, place)
    }

    fn open_file_in(&self, folder: &Dir, name: &OsStr, place: &Place) -> io::Result<File> {
        let check = |metadata: Metadata| match self.is_protected(place, Some(&metadata)) || self.is_withheld(place) {
            true => Err(io::ErrorKind::PermissionDenied.into()),
            false => require_regular(&metadata),
        };
        // Opening can itself do harm: a device may react, and closing a database drops this process's locks on it.
        check(folder.symlink_metadata(name)?)?;
        let file = folder.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?;
        check(file.metadata()?)?;
        Ok(file)
    }
}

pub(crate) fn outside(path: &str) -> String {
    format!("`{path}` leads outside the workspace. Paths are relative to the workspace.")
}

pub(crate) fn require_regular(metadata: &Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::other("it is a pipe, socket or device. Name a regular file")),
    }
}

/// Makes a folder's new names survive a power cut, where the platform and the file system have a way to.
pub(crate) fn sync_folder(folder: &Dir) -> io::Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    match folder.open(".")?.sync_all() {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        outcome => outcome,
    }
}
