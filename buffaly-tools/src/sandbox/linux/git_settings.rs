//! The user's own Git settings may hold credentials, so a command gets only a few of them.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use super::layout::Layout;
use crate::{Workspace, guards::read_small, inspect::Git};

/// The user's settings that decide what a commit holds.
const CARRIED: &str =
    r"^(user\.(name|email)|core\.(autocrlf|eol|excludesfile)|init\.defaultbranch|filter\.lfs\..*|safe\.directory)$";

/// How long an answer spares each command the start of one more process.
const KEPT: Duration = Duration::from_secs(30);

/// What Git has lately said for each workspace, since the user's settings can depend on the folder.
static ANSWERS: Mutex<BTreeMap<PathBuf, (Instant, String)>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub(super) struct GitSettings {
    pub(super) config: String,
    /// What the user ignores everywhere, and the hidden files, which `git add` would fail to read.
    pub(super) ignored: String,
}

impl GitSettings {
    pub(super) async fn of(layout: &Layout) -> Self {
        let found = ask_git(&layout.workspace).await;
        let fields: Vec<_> = found.split('\0').collect();
        let shared = fields.chunks_exact(2).filter(|pair| ["system", "global"].contains(&pair[0]));

        let home = std::env::home_dir().unwrap_or_default();
        let usual = std::env::var_os("XDG_CONFIG_HOME").unwrap_or_else(|| OsString::from(home.join(".config")));
        let (mut config, mut excludes) = (String::new(), Path::new(&usual).join("git/ignore"));
        for (name, value) in shared.filter_map(|pair| pair[1].split_once('\n')) {
            match name.rsplit_once('.') {
                Some((_, "excludesfile")) => excludes = home.join(value.strip_prefix("~/").unwrap_or(value)),
                Some((section, key)) => config += &format!("[{section}]\n\t{key} = \"{}\"\n", escape(value, "\\\"")),
                None => {}
            }
        }
        let mut ignored = read_small(&excludes).unwrap_or_default();
        for (_, name) in layout.guards.hidden.iter().filter_map(|path| layout.working_tree(path)) {
            ignored += &format!("\n/{}", escape(&name.to_string_lossy(), "\\*?[ "));
        }
        Self { config, ignored }
    }
}

async fn ask_git(workspace: &Workspace) -> String {
    let answers = || ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, found)) = answers().get(&workspace.root).filter(|(asked, _)| asked.elapsed() < KEPT) {
        return found.clone();
    }
    let git = Git::new(workspace.root.clone(), workspace);
    let found = git.run(["config", "--null", "--show-scope", "--get-regexp", CARRIED]).await;
    let found = found.map(|output| String::from_utf8_lossy(&output.bytes).into_owned()).unwrap_or_default();
    let mut answers = answers();
    answers.retain(|_, (asked, _)| asked.elapsed() < KEPT);
    answers.insert(workspace.root.clone(), (Instant::now(), found.clone()));
    found
}

fn escape(text: &str, special: &str) -> String {
    let letters = text.chars().map(|letter| if letter == '\n' { '?' } else { letter });
    letters.flat_map(|letter| special.contains(letter).then_some('\\').into_iter().chain([letter])).collect()
}
