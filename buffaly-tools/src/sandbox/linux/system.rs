//! What a command sees of the machine: its programs, and the user's toolchains.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use buffaly_core::secrets::is_credential_file;

use super::{
    bubblewrap::{Bubblewrap, in_memory},
    git_settings::GitSettings,
};
use crate::{confine::passes_through, guards::read_small};

const PROGRAMS: &[&str] =
    &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu"];
/// What programs need of `/etc`. The rest may hold credentials. A final `*` stands for a version.
const SETTINGS: &[&str] = &[
    "R",
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "fonts",
    "group",
    "hosts",
    "java*",
    "ld.so.cache",
    "localtime",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "perl",
    "php",
    "pki/ca-trust",
    "pki/tls/certs",
    "protocols",
    "python3*",
    "resolv.conf",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];
/// The homes of toolchains: the variable that names one, where it is otherwise, and the parts that hold no credentials.
const TOOLCHAINS: &[(&str, &str, &[&str])] = &[
    ("ASDF_DATA_DIR", ".asdf", &[""]),
    ("CARGO_HOME", ".cargo", &["bin", "config.toml", "git", "registry"]),
    ("GOMODCACHE", "go/pkg/mod", &[""]),
    ("GOROOT", "", &[""]),
    ("JAVA_HOME", "", &[""]),
    ("MISE_DATA_DIR", ".local/share/mise", &[""]),
    ("PIPX_HOME", ".local/share/pipx", &["shared", "venvs"]),
    ("PYENV_ROOT", ".pyenv", &[""]),
    ("PYTHONUSERBASE", ".local", &["lib"]),
    ("RBENV_ROOT", ".rbenv", &[""]),
    ("RUSTUP_HOME", ".rustup", &[""]),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[""]),
    ("UV_TOOL_DIR", ".local/share/uv/tools", &[""]),
    ("VOLTA_HOME", ".volta", &[""]),
    ("", ".m2/repository", &[""]),
];
/// What belongs to a folder `bin` on `PATH`, beside it. `share` does not in `~/.local`, where it has all the user's data.
const BESIDE_BIN: &[&str] = &["bin", "include", "lib", "lib64", "libexec", "pyvenv.cfg"];
/// Under WSL, its folders are on `PATH`. They are slow, and their programs cannot run confined.
const WINDOWS_DRIVE: &str = "/mnt/c";
const GIT_CONFIG: &str = "/run/buffaly/gitconfig";
const GIT_IGNORE: &str = "/run/buffaly/gitignore";
/// They lead Git to its settings, and programs that must write somewhere to `/tmp`.
pub(super) const VARIABLES: [(&str, &str); 4] = [
    ("GIT_CONFIG_GLOBAL", GIT_CONFIG),
    ("TMPDIR", "/tmp"),
    ("XDG_CACHE_HOME", "/tmp/.cache"),
    ("npm_config_cache", "/tmp/.npm"),
];

/// Mounts the machine's programs, and empty folders for devices and temporary files.
pub(super) fn mount(bubblewrap: &mut Bubblewrap) {
    for path in PROGRAMS.iter().map(Path::new) {
        match fs::read_link(path) {
            Ok(target) => bubblewrap.add(["--symlink".as_ref(), &*target, path]),
            Err(_) => bubblewrap.bind("--ro-bind-try", path),
        };
    }
    let names: Vec<_> = fs::read_dir("/etc").into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
    for setting in SETTINGS {
        let versions = setting
            .strip_suffix('*')
            .map(|start| names.iter().filter(|name| name.to_string_lossy().starts_with(start)).cloned().collect());
        for name in versions.unwrap_or_else(|| vec![setting.into()]) {
            bubblewrap.bind("--ro-bind-try", &Path::new("/etc").join(name));
        }
    }
    // Even without capabilities, root could write the kernel's settings under /proc.
    bubblewrap.add(["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm"]);
    bubblewrap.add(["--remount-ro", "/dev", "--tmpfs", "/tmp"]);
}

pub(super) fn is_mounted(path: &Path) -> bool {
    PROGRAMS.iter().chain(&["/dev", "/proc"]).any(|folder| path.starts_with(folder))
}

pub(super) fn on_path() -> impl Iterator<Item = PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>().into_iter()
}

/// A folder of the user's own scripts may hold their settings too.
pub(super) fn credentials_on_path(readable: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let folders = on_path().filter(|folder| super::layout::is_inside(folder, readable));
    let entries = folders.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    entries
        .filter(|entry| is_credential_file(entry.file_name().as_ref()))
        .map(|entry| entry.path())
        .filter(|path| !path.is_symlink())
}

/// The user's toolchains that exist, apart from those that a command could lead elsewhere.
pub(super) fn toolchains(writable: &[PathBuf]) -> Vec<PathBuf> {
    let home = env::home_dir().unwrap_or_default();
    let mut paths = Vec::new();
    for (variable, usual, parts) in TOOLCHAINS {
        let named = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let top = named.or_else(|| (!usual.is_empty()).then(|| home.join(usual)));
        paths.extend(top.iter().flat_map(|top| parts.iter().map(|part| top.join(part).components().collect())));
    }
    for folder in on_path() {
        if let Some(prefix) = folder.parent().filter(|prefix| folder.ends_with("bin") && *prefix != home) {
            paths.extend(BESIDE_BIN.iter().map(|name| prefix.join(name)));
            paths.extend((!prefix.ends_with(".local")).then(|| prefix.join("share")));
        }
        paths.push(folder);
    }
    paths.retain(|path: &PathBuf| !is_mounted(path) && !home.starts_with(path) && !path.starts_with(WINDOWS_DRIVE));
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    let has_token =
        |text: String| text.contains("token") || text.lines().any(|line| line.contains("://") && line.contains('@'));
    paths.retain(|path| {
        path.exists() && !passes_through(path, writable) && !(path.is_file() && read_small(path).is_some_and(has_token))
    });
    paths
}

pub(super) fn mount_git_settings(bubblewrap: &mut Bubblewrap, git: &GitSettings) -> io::Result<()> {
    // Git's maintenance detaches itself, and would be killed with its lock still in place.
    let config =
        format!("{}[core]\nexcludesFile = {GIT_IGNORE}\n[gc]\nauto = 0\n[maintenance]\nauto = false\n", git.config);
    bubblewrap.add_file("--file", in_memory(config.as_bytes())?, GIT_CONFIG.as_ref());
    bubblewrap.add_file("--file", in_memory(git.ignored.as_bytes())?, GIT_IGNORE.as_ref());
    Ok(())
}
