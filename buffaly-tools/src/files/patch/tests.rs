//! One patch, with a failure or a `kill -9` before each of its writes to the disk in turn.

use std::{
    cell::Cell,
    collections::BTreeMap,
    env, fs, io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use buffaly_core::tool::{ToolCall, ToolError};
use nix::sys::signal::{Signal, raise};
use tempfile::TempDir;

use super::{Arguments, patch, recover};
use crate::{Workspace, confine::Scope};

const PATCH: &str = "*** Update File: AGENTS.md\n-old rules\n+new rules\n*** Update File: a\n-one\n+1\n\
                     *** Delete File: b\n*** Add File: new/deep/c\n+three\n\
                     *** Update File: src/d\n*** Move to: new/e\n-four\n+4\n";
const FOLDER: &str = "PATCH_TEST_FOLDER";
const KILL_AT: &str = "PATCH_TEST_KILL_AT";

thread_local! {
    static WRITES: Cell<usize> = const { Cell::new(0) };
    static FAIL_AT: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn fault() -> io::Result<()> {
    WRITES.set(WRITES.get() + 1);
    if env::var(KILL_AT) == Ok(WRITES.get().to_string()) {
        raise(Signal::SIGKILL)?;
    }
    if WRITES.get() == FAIL_AT.get() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
}

fn project() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("src")).unwrap();
    for (name, text) in [("AGENTS.md", "old rules\n"), ("a", "one\n"), ("b", "two\n"), ("src/d", "four\n")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

/// Every file and folder, hidden ones too.
fn tree(root: &Path) -> BTreeMap<PathBuf, Option<String>> {
    let entries =
        ignore::WalkBuilder::new(root).standard_filters(false).build().map(|entry| entry.unwrap().into_path());
    entries.map(|path| (path.strip_prefix(root).unwrap().into(), fs::read_to_string(path).ok())).collect()
}

fn apply(root: &Path) -> Result<String, ToolError> {
    let scope = Scope::of_call(&Workspace::open(root).unwrap(), ToolCall::for_test(serde_json::json!({})).approved())?;
    recover(&scope)?;
    patch(&scope, Arguments { patch: PATCH.into() })
}

fn next_use(root: &Path) -> Result<(), ToolError> {
    recover(&Scope::new(&Workspace::open(root).unwrap(), || false)?)
}

/// The tree before and after the patch, and how many writes that takes.
fn unharmed() -> ([BTreeMap<PathBuf, Option<String>>; 2], usize) {
    let folder = project();
    let before = tree(folder.path());
    apply(folder.path()).unwrap();
    assert!(WRITES.get() > 20, "only {} writes", WRITES.get());
    ([before, tree(folder.path())], WRITES.get())
}

/// Whether a process that recovers and then patches was killed before this write.
fn is_killed(root: &Path, write: usize) -> bool {
    let mut process = Command::new(env::current_exe().unwrap());
    process.args(["--ignored", "the_process_that_is_killed"]).env(FOLDER, root).env(KILL_AT, write.to_string());
    process.stdout(Stdio::null()).status().unwrap().signal() == Some(Signal::SIGKILL as i32)
}

#[test]
#[ignore = "the other tests run it"]
fn the_process_that_is_killed() {
    if let Some(root) = env::var_os(FOLDER) {
        let _ = apply(root.as_ref());
    }
}

#[test]
fn a_failure_of_any_write_leaves_all_or_nothing_and_says_which() {
    let ([before, after], writes) = unharmed();
    for write in 1..=writes {
        let folder = project();
        FAIL_AT.set(WRITES.get() + write);
        match apply(folder.path()) {
            Ok(_) => {
                next_use(folder.path()).unwrap();
                assert_eq!(tree(folder.path()), after, "write {write}");
            }
            Err(error) => {
                assert!(error.to_string().starts_with("no file was changed"), "write {write}: {error}");
                assert_eq!(tree(folder.path()), before, "write {write}");
            }
        }
    }
}

#[test]
fn a_kill_before_any_write_leaves_all_or_nothing_at_the_next_use() {
    let (trees, writes) = unharmed();
    let outcomes: Vec<_> = (1..=writes)
        .map(|write| {
            let folder = project();
            assert!(is_killed(folder.path(), write));
            next_use(folder.path()).unwrap();
            let found = tree(folder.path());
            trees.iter().position(|tree| *tree == found).unwrap_or_else(|| panic!("write {write}: {found:#?}"))
        })
        .collect();
    assert!(outcomes.is_sorted() && outcomes.contains(&0) && outcomes.contains(&1), "{outcomes:?}");
}

/// A project whose patch was killed just before its last step.
fn nearly_patched() -> TempDir {
    let killed = (1..).map(|write| Some(project()).filter(|folder| is_killed(folder.path(), write)).unwrap());
    killed.take_while(|folder| fs::read(folder.path().join("AGENTS.md")).unwrap() == b"old rules\n").last().unwrap()
}

#[test]
fn a_second_kill_during_recovery_is_as_harmless() {
    let ([before, _], _) = unharmed();
    let crashed = tree(nearly_patched().path());
    for write in 1.. {
        let folder = TempDir::new().unwrap();
        for (path, text) in &crashed {
            let path = folder.path().join(path);
            text.as_ref().map_or_else(|| fs::create_dir_all(&path), |text| fs::write(&path, text)).unwrap();
        }
        assert!(is_killed(folder.path(), write));
        let has_recovered = tree(folder.path()) == before;
        next_use(folder.path()).unwrap();
        assert_eq!(tree(folder.path()), before, "write {write}");
        if has_recovered {
            return assert!(write > 10, "only {write} writes");
        }
    }
}

#[test]
fn recovery_keeps_what_was_written_since_the_crash_and_says_so_once() {
    let folder = nearly_patched();
    fs::write(folder.path().join("a"), "by hand\n").unwrap();
    let told = next_use(folder.path()).unwrap_err().to_string();
    assert!(told.contains("except for `a` (its earlier text is beside it"), "{told}");
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!([read("a"), read(told.split('`').nth(3).unwrap()), read("b")], ["by hand\n", "one\n", "two\n"]);
    next_use(folder.path()).unwrap();
}
