//! One run of bubblewrap: its options, and the open files that those name.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Seek, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use command_fds::CommandFdExt;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::{Sandbox, filter, loopback::Loopback};
use crate::confine::passes_through;

pub(super) struct Bubblewrap {
    command: Command,
    /// Each ends in a NUL. They are passed in a file, since a command line would show secrets to every user.
    options: Vec<u8>,
    has_nul: bool,
    files: Vec<OwnedFd>,
}

impl Bubblewrap {
    /// A sandbox with no privileges and no files.
    pub(super) fn new(sandbox: &Sandbox, writable: &[PathBuf], loopback: Option<&Loopback>) -> io::Result<Self> {
        let bwrap = find("bwrap", writable)?;
        let mut command = match loopback {
            Some(loopback) => loopback.enter(&bwrap, writable)?,
            None => Command::new(bwrap),
        };
        // A variable such as LD_LIBRARY_PATH may lead into the workspace, and bubblewrap starts unconfined.
        command.env_clear();
        let mut new = Self { command, options: Vec::new(), has_nul: false, files: Vec::new() };
        new.add(["--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL"]);
        new.add((sandbox.has_network || loopback.is_some()).then_some("--share-net"));
        let filter = new.keep(in_memory(&filter::compile(sandbox).map_err(io::Error::other)?)?);
        new.add(["--seccomp", &filter]);
        Ok(new)
    }

    pub(super) fn add(&mut self, options: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        for option in options {
            let bytes = option.as_ref().as_bytes();
            self.has_nul |= bytes.contains(&0);
            self.options.extend(bytes.iter().chain(&[0]));
        }
        self
    }

    pub(super) fn set_variables(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Self {
        for (name, value) in variables {
            self.add(["--setenv".as_ref(), name.as_ref(), value.as_ref()]);
        }
        self
    }

    /// Adds an option that takes a path here and the same path in the sandbox.
    pub(super) fn bind(&mut self, option: &str, path: &Path) -> &mut Self {
        self.add([option.as_ref(), path, path])
    }

    /// Adds an option that takes an open file and a path in the sandbox.
    pub(super) fn add_file(&mut self, option: &str, file: impl Into<OwnedFd>, path: &Path) -> &mut Self {
        let number = self.keep(file);
        self.add([option.as_ref(), number.as_ref(), path])
    }

    fn keep(&mut self, file: impl Into<OwnedFd>) -> String {
        let file = file.into();
        let number = file.as_raw_fd().to_string();
        self.files.push(file);
        number
    }

    pub(super) fn into_command<'a>(mut self, program: impl IntoIterator<Item = &'a str>) -> io::Result<Command> {
        if self.has_nul {
            return Err(io::Error::other("a secret or a path has a NUL character"));
        }
        let options = self.keep(in_memory(&self.options)?);
        self.command.args(["--args", &options, "--"]).args(program).preserved_fds(self.files);
        Ok(self.command)
    }
}

pub(super) fn in_memory(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("buffaly", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

/// Finds a program on `PATH`, but not where a confined command could have put it.
pub(super) fn find(name: &str, writable: &[PathBuf]) -> io::Result<PathBuf> {
    let mut places = super::system::on_path().map(|folder| folder.join(name));
    places.find(|program| program.is_file() && !passes_through(program, writable)).ok_or_else(|| {
        let package = if name == "bwrap" { "bubblewrap" } else { "util-linux" };
        io::Error::other(format!("`{name}` is not on PATH, so install the package {package}"))
    })
}
