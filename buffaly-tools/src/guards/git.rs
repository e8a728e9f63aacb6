//! Where Git keeps its hooks and settings.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use buffaly_core::secrets::{is_credential_name, is_credential_variable};

use crate::confine::real;

/// What in a repository makes Git run a program, or read settings from elsewhere.
pub(super) const OBEYED: [&str; 5] = ["commondir", "config", "config.worktree", "gitdir", "hooks"];
const SMALL_BYTES: u64 = 1 << 20;

/// The start of a regular file. A command may have put a pipe there, which must not be waited for.
pub(crate) fn read_small(path: &Path) -> Option<String> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, nix::libc::O_NONBLOCK);
    let (file, mut bytes) = (options.read(true).open(path).ok()?, Vec::new());
    file.metadata().ok().filter(fs::Metadata::is_file)?;
    file.take(SMALL_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The folder that a `.git` is, or leads to.
pub(crate) fn repository_of(dot_git: &Path) -> Option<PathBuf> {
    let Some(text) = read_small(dot_git) else { return dot_git.is_dir().then(|| real(dot_git)) };
    Some(real(&dot_git.parent()?.join(text.strip_prefix("gitdir:")?.trim())))
}

/// The repository of which a folder is a linked working tree. Its record of that tree must agree, since a command could
/// have written the folder's `.git`.
#[cfg(target_os = "linux")]
pub(crate) fn linked_repository(folder: &Path) -> Option<PathBuf> {
    let own = repository_of(&folder.join(".git")).filter(|own| !own.starts_with(folder))?;
    let is_agreed = real(&own.join(read_small(&own.join("gitdir"))?.trim())) == folder.join(".git");
    own.parent().filter(|trees| is_agreed && trees.ends_with("worktrees"))?.parent().map(Path::to_owned)
}

/// A file of Git's settings without the credentials in it, if it has any.
pub(crate) fn without_credentials(path: &Path) -> Option<String> {
    let text = read_small(path).filter(|_| path.file_stem().is_some_and(|name| name == "config"))?;
    let clean: String = text.split_inclusive('\n').map(clean_line).collect();
    (clean != text).then_some(clean)
}

fn clean_line(line: &str) -> String {
    let (key, value) = line.split_once('=').unwrap_or((line, ""));
    let key = key.trim().to_ascii_lowercase();
    let is_secret = key.ends_with("extraheader")
        || key.ends_with("helper") && value.contains('=')
        || !key.starts_with('[') && key != "signingkey" && is_credential_name(&key)
        || value.contains('?') && is_credential_variable("", value);
    let login = line.find("://").map(|at| at + "://".len()).filter(|_| !line.contains("ssh://")).and_then(|start| {
        let server = line[start..].split('/').next()?;
        Some(start..start + server.rfind('@')? + 1)
    });
    match login {
        _ if is_secret => String::new(),
        Some(login) => [&line[..login.start], &line[login.end..]].concat(),
        None => line.to_owned(),
    }
}
