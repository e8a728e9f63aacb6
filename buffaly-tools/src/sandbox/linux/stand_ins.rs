//! What a command is shown in place of some hidden files, so that Git works as it does outside.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use tokio::io::AsyncReadExt;

use super::{GitSettings, bubblewrap::in_memory, layout::Layout};
use crate::{
    guards::{repository_of, without_credentials},
    process::Tree,
};

const MOST_BYTES: u64 = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

/// The content to show, by path.
pub(super) type StandIns = BTreeMap<PathBuf, Arc<[u8]>>;

/// The size and time of a working tree's index, and the names that were looked up in it.
type Question = (u64, SystemTime, String);

/// The last answer for each working tree.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Tracked {{ .. }}")]
pub(crate) struct Tracked(Arc<Mutex<BTreeMap<PathBuf, (Question, StandIns)>>>);

/// Git's settings lose their credentials. A tracked file appears as the index has it, which a command could read there
/// anyway, so that a commit neither fails over it nor changes it.
pub(super) async fn of(layout: &Layout) -> StandIns {
    let (mut stand_ins, mut by_tree) = (StandIns::new(), BTreeMap::<_, Vec<_>>::new());
    for path in layout.guards.hidden.iter().filter(|path| path.is_file()) {
        if path.parent().is_some_and(|parent| layout.guards.repositories.iter().any(|own| own == parent)) {
            stand_ins.extend(without_credentials(path).map(|clean| (path.clone(), clean.as_bytes().into())));
        } else if let Some((tree, name)) = layout.working_tree(path) {
            by_tree.entry(tree).or_default().extend(name.to_str().filter(|name| !name.contains('\n')));
        }
    }
    for (tree, names) in by_tree {
        let found = tracked(layout, &stand_ins, tree, &names).await;
        stand_ins.extend(found.unwrap_or_default());
    }
    stand_ins
}

async fn tracked(layout: &Layout, so_far: &StandIns, tree: &Path, names: &[&str]) -> Option<StandIns> {
    let index = repository_of(&tree.join(".git"))?.join("index").metadata().ok()?;
    let question = (index.len(), index.modified().ok()?, names.iter().map(|name| format!(":0:{name}\n")).collect());
    let known = || layout.sandbox.tracked.0.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, found)) = known().get(tree).filter(|(earlier, _)| *earlier == question) {
        return Some(found.clone());
    }
    let answers = ask_git(layout, so_far, tree, &question.2).await?;
    let (mut rest, mut found) = (answers.as_slice(), StandIns::new());
    for name in names {
        let (header, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        rest = after;
        if let Some(size) = str::from_utf8(header).ok()?.strip_prefix("blob ") {
            let (content, after) = rest.split_at_checked(size.trim().parse().ok()?)?;
            found.insert(tree.join(name), content.into());
            rest = after.get(1..)?;
        }
    }
    known().insert(tree.to_owned(), (question, found.clone()));
    Some(found)
}

/// Git runs confined too, since a command can point a repository at files that it may not read.
async fn ask_git(layout: &Layout, stand_ins: &StandIns, tree: &Path, questions: &str) -> Option<Vec<u8>> {
    let mut bubblewrap = layout.bubblewrap(None, stand_ins, &GitSettings::default()).ok()?;
    bubblewrap.set_variables(std::env::vars_os().filter(|(name, _)| name == "PATH"));
    bubblewrap.add(["--chdir".as_ref(), tree]);
    let git =
        ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=", "cat-file", "--batch=%(objecttype) %(objectsize)"];
    let mut command = bubblewrap.into_command(git).ok()?;
    command.stdin(Stdio::from(in_memory(questions.as_bytes()).ok()?));
    let (process, mut answers) = (Tree::spawn(command.into()).ok()?, Vec::new());
    let mut output = process.take_pipes().1?.take(MOST_BYTES);
    tokio::time::timeout(PATIENCE, output.read_to_end(&mut answers)).await.ok()?.ok()?;
    Some(answers)
}
