//! From a command to the bubblewrap that runs it.

mod bubblewrap;
mod cause;
mod filter;
mod git_settings;
mod layout;
mod loopback;
mod replaced;
mod stand_ins;
mod sweep;
mod system;

use std::{io, path::Path, process::Stdio, sync::Arc};

use bubblewrap::Bubblewrap;
use buffaly_core::{Error, ErrorKind, Result};
use git_settings::GitSettings;
use layout::Layout;
pub(super) use stand_ins::Tracked;

use super::Sandbox;
use crate::{Launch, RunRequest, command::LEFT_BEHIND, guards::off_thread, line::one_line};

/// The first process of the sandbox. When it ends, the kernel kills every other, detached or not. It stays in the
/// workspace's own tree of processes, which the command could leave if it were the first itself.
const FIRST_PROCESS: &str = r#"/bin/sh -c "$1"; status=$?
if kill -0 -1 2>/dev/null; then echo "[$2]" >&2; fi; exit $status"#;

const REMEDY: &str = "It needs a current bubblewrap, and user namespaces: on Ubuntu, load the AppArmor profile \
    bwrap-userns-restrict; in a container, allow them in its seccomp profile and leave /proc unmasked.";

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("the sandbox cannot be set up: {cause}. {REMEDY}"))
}

pub(super) fn check(sandbox: &Sandbox) -> Result<()> {
    let attempt = || {
        let mut bubblewrap = Bubblewrap::new(sandbox, &sandbox.writable, None)?;
        system::mount(&mut bubblewrap);
        // Older releases lack this option.
        bubblewrap.add_file("--ro-bind-fd", std::fs::File::open("/bin/sh")?, Path::new("/tmp/sh"));
        let output = bubblewrap.into_command(["/bin/sh", "-c", ""])?.stdin(Stdio::null()).output()?;
        let complaint = one_line(String::from_utf8_lossy(&output.stderr).trim().trim_end_matches('.'), 400);
        if output.status.success() { Ok(()) } else { Err(io::Error::other(complaint)) }
    };
    attempt().map_err(unavailable)
}

pub(super) async fn prepare(sandbox: &Sandbox, request: &RunRequest) -> Result<Launch> {
    let layout = {
        let (sandbox, workspace) = (sandbox.clone(), request.workspace.clone());
        off_thread(move || Layout::new(sandbox, workspace)).await?
    };
    let replaced = replaced::watch(&layout);
    let (stand_ins, git) = tokio::join!(stand_ins::of(&layout), GitSettings::of(&layout));
    let loopback = if sandbox.has_network { Ok(None) } else { loopback::of(request, &layout.writable).await };
    let loopback = loopback.map_err(unavailable)?;
    let build = || {
        let mut bubblewrap = layout.bubblewrap(loopback.as_deref(), &stand_ins, &git)?;
        bubblewrap.set_variables(request.variables()).set_variables(system::VARIABLES).set_variables(request.secrets());
        bubblewrap.add(["--chdir".as_ref(), request.folder()]);
        bubblewrap.into_command(["/bin/sh", "-c", FIRST_PROCESS, "sh", request.script(), LEFT_BEHIND])
    };
    let launch = Launch::new(build().map_err(unavailable)?).kill_when(replaced);
    let (layout, script) = (Arc::new(layout), request.script().to_owned());
    let explained = Arc::clone(&layout);
    Ok(launch.explain(move |output, status| cause::find(&explained, &script, output, status)).clean_up(move || {
        drop(loopback);
        sweep::run(&layout)
    }))
}
