use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use buffaly_core::repository::{CommitInfo, ListCommits, Repository, ShowCommit, ShowFile};
use buffaly_core::{ErrorKind, Timestamp, Topic};

use crate::fixture::Fixture;

impl Fixture {
    fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        git.current_dir(self.path("")).args(["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]);
        let output = git.args(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Commits everything in a folder, which becomes a repository if it is not one.
    fn commit(self, folder: &str, subject: &str) -> Self {
        self.git(&["-C", folder, "init", "--initial-branch=main"]);
        self.git(&["-C", folder, "add", "--all"]);
        self.git(&["-C", folder, "commit", "--message", subject]);
        self
    }

    /// A program that leaves the file `../ran` when it runs.
    fn telltale(&self) -> String {
        let path = self.path("../telltale");
        fs::write(&path, format!("#!/bin/sh\ntouch '{}'\nexit 1\n", self.path("../ran").display())).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path.to_str().unwrap().into()
    }
}

#[tokio::test]
async fn status_and_commits_are_scoped_to_the_target() {
    let fixture = Fixture::new().with("src/a", "1").commit(".", "Add a").with("docs/b", "1").commit(".", "Add b");
    let fixture = fixture.with("src/a", "22").with("src/new/c", "").with("docs/b", "22").with("src/buffaly.toml", "");
    let report = fixture.inspect(Topic::Git, Some("src")).await;
    let expected = "Git status of `src` (branch: main):\n M src/a\n?? src/new/\nLatest commits that touch it:\n";
    assert!(report.starts_with(expected) && report.ends_with("Ada: Add a") && !report.contains("Add b"), "{report}");
    let whole = fixture.inspect(Topic::Git, None).await;
    assert!(whole.contains(" M docs/b") && whole.contains("Add b") && !whole.contains("buffaly.toml"), "{whole}");

    fs::remove_dir_all(fixture.path("docs")).unwrap();
    let deleted = fixture.inspect(Topic::Git, Some("docs/b")).await;
    assert!(deleted.contains(" D docs/b") && deleted.ends_with("Add b"), "{deleted}");
}

#[tokio::test]
async fn the_repository_may_lie_above_or_inside_the_workspace() {
    let above = Fixture::new().with("a", "1").with("../private", "1").commit("..", "Start");
    let report = above.with("a", "22").with("../private", "22").inspect(Topic::Git, None).await;
    assert!(report.contains("\n M a\n") && !report.contains("private"), "{report}");

    let inside = Fixture::new().with("app/a", "1").commit("app", "Start").with("app/a", "22");
    assert!(inside.inspect(Topic::Git, Some("app/a")).await.contains("\n M app/a\n"));
}

#[tokio::test]
async fn a_missing_or_empty_repository_is_said_to_be_so() {
    let fixture = Fixture::new();
    assert!(fixture.inspect(Topic::Git, None).await.contains("not in a git repository"));
    assert!(!fixture.has_commit("abcdef1").await.unwrap());
    fixture.git(&["init"]);
    let report = fixture.inspect(Topic::Git, None).await;
    assert!(report.ends_with("No changes.\nNo commit touches it."), "{report}");

    let fixture = fixture.with("../elsewhere/private", "");
    fixture.git(&["config", "core.worktree", fixture.path("../elsewhere").to_str().unwrap()]);
    assert!(fixture.inspect(Topic::Git, None).await.contains("not in a git repository"));
}

#[tokio::test]
async fn a_target_is_never_an_option_or_a_pattern() {
    let fixture = Fixture::new().with("a.rs", "1").commit(".", "Start").with("a.rs", "22");
    for target in ["*.rs", ":/", ":(glob)**", ":!b", "--all", "--output=written", "HEAD"] {
        let report = fixture.inspect(Topic::Git, Some(target)).await;
        assert!(report.ends_with("No changes.\nNo commit touches it."), "{report}");
    }
    assert!(fixture.with("--all", "").inspect(Topic::Git, Some("--all")).await.contains("?? --all"));
}

#[tokio::test]
async fn the_report_is_bounded() {
    let fixture =
        (0..7).fold(Fixture::new(), |fixture, n| fixture.with("a", n.to_string()).commit(".", &"x".repeat(999)));
    let fixture = (0..40).fold(fixture, |fixture, n| fixture.with(&format!("new\n{n}"), ""));
    let report = fixture.inspect(Topic::Git, None).await;
    assert!(report.contains("[Changes left out: 10.]") && report.len() < 2000, "{report}");
    assert_eq!(report.lines().count(), 1 + 30 + 1 + 1 + 5);
}

#[tokio::test]
async fn the_index_is_not_written() {
    let fixture = Fixture::new().with("a", "1").commit(".", "Start");
    fs::File::open(fixture.path("a")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let index = fixture.bytes(".git/index");
    assert!(fixture.inspect(Topic::Git, None).await.contains("No changes."));
    assert_eq!(fixture.bytes(".git/index"), index);
}

#[tokio::test]
async fn no_program_that_a_repository_names_is_run() {
    for (repository, setting) in [
        (".", "core.fsmonitor"),
        (".", "filter.My.own.clean"),
        (".", "filter.My.own.process"),
        (".", "gpg.program"),
        ("sub", "filter.My.own.clean"),
    ] {
        let attributes = "a filter=My.own";
        let fixture = Fixture::new().with("sub/a", "1").with("sub/.gitattributes", attributes).commit("sub", "Inner");
        let fixture = fixture.with("a", "1").with(".gitattributes", attributes).commit(".", "Start");
        let signature = "\ngpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----\n\n";
        let signed = fixture.git(&["cat-file", "commit", "HEAD"]).replace("\n\n", signature);
        let fixture = fixture.with("../signed", signed).with("a", "2").with("sub/a", "2");
        fixture.git(&["update-ref", "HEAD", &fixture.git(&["hash-object", "-w", "-t", "commit", "../signed"])]);
        fixture.git(&["config", "log.showSignature", "true"]);
        fixture.git(&["-C", repository, "config", setting, &fixture.telltale()]);

        let report = fixture.inspect(Topic::Git, None).await;
        assert!(report.contains(" M a") && report.ends_with("Start"), "{setting}: {report}");
        assert!(!fixture.path("../ran").exists(), "{setting}");

        let plain = ["-c", "git status; git log"];
        Command::new("sh").args(plain).env_remove("GIT_DIR").current_dir(fixture.path("")).output().unwrap();
        assert!(fixture.path("../ran").exists(), "plain git does not run {setting}, so this proves nothing");
    }
}

#[tokio::test]
async fn a_filter_that_cannot_be_turned_off_ends_the_inspection() {
    let fixture =
        Fixture::new().with("a", "1").with(".gitattributes", "a filter=x=y").commit(".", "Start").with("a", "2");
    fixture.git(&["config", "filter.x=y.clean", &fixture.telltale()]);
    assert!(fixture.inspect(Topic::Git, None).await.contains("cannot be turned off"));
    assert!(!fixture.path("../ran").exists());
}

#[tokio::test]
async fn a_partial_clone_fetches_nothing() {
    let fixture = Fixture::new().with("a", "1").commit(".", "Start");
    fixture.git(&["config", "remote.origin.url", fixture.path("").to_str().unwrap()]);
    fixture.git(&["config", "remote.origin.promisor", "true"]);
    fixture.git(&["config", "remote.origin.uploadpack", &fixture.telltale()]);
    assert!(!fixture.has_commit(&"1".repeat(40)).await.unwrap());
    assert!(!fixture.path("../ran").exists());
}

#[tokio::test(start_paused = true)]
async fn git_that_hangs_is_stopped() {
    let fixture = Fixture::new().with("a", "1").commit(".", "Start");
    assert!(Command::new("mkfifo").arg(fixture.path("../pipe")).status().unwrap().success());
    fixture.git(&["config", "include.path", fixture.path("../pipe").to_str().unwrap()]);
    assert!(fixture.inspect(Topic::Git, None).await.contains("was stopped"));
    assert!(fixture.has_commit("abcdef1").await.is_err());
}

#[tokio::test]
async fn only_a_commits_own_hash_counts() {
    let fixture = Fixture::new().with("a", "1").commit(".", "Start");
    let [commit, blob] = ["HEAD", "HEAD:a"].map(|name| fixture.git(&["rev-parse", name]));
    fixture.git(&["branch", "deadbeef"]);
    for hash in [&commit, &commit[..7], &commit.to_uppercase()] {
        assert!(fixture.has_commit(hash).await.unwrap(), "{hash}");
    }
    for hash in [&blob, &blob[..7], &commit[..6], "deadbeef", "HEAD", "--version", &"0".repeat(40), &"a".repeat(64)] {
        assert!(!fixture.has_commit(hash).await.unwrap(), "{hash}");
    }
}

fn session() -> buffaly_core::SessionId {
    buffaly_core::SessionId::new("default", "s").unwrap()
}

async fn commits(fixture: &Fixture, from: Timestamp, to: Timestamp) -> Vec<CommitInfo> {
    fixture.workspace.commits(ListCommits::new(session(), "ops", from, to)).await.unwrap()
}

async fn show(fixture: &Fixture, hash: &str) -> buffaly_core::Result<String> {
    fixture.workspace.show(ShowCommit::new(session(), "ops", hash)).await
}

#[tokio::test]
async fn commits_are_listed_by_time_on_every_branch() {
    let (fixture, start) = (Fixture::new(), Timestamp::now());
    let since = async |fixture: &Fixture| commits(fixture, start, Timestamp::now()).await;
    assert_eq!(since(&fixture).await, []);
    fixture.git(&["init", "--initial-branch=main"]);
    assert_eq!(since(&fixture).await, []);

    let fixture = fixture.with("a", "1").commit(".", "First");
    fixture.git(&["switch", "--create", "side"]);
    let fixture = fixture.with("a", "22").commit(".", "Second").with("a", "333");
    fixture.git(&["stash"]);
    fixture.git(&["switch", "main"]);
    let (hashes, times): (Vec<_>, Vec<_>) =
        since(&fixture).await.into_iter().map(|commit| (commit.hash, commit.at)).unzip();
    assert_eq!(hashes, ["main", "side"].map(|branch| fixture.git(&["rev-parse", branch])));
    let shifted = |at: Timestamp, seconds: i64| Timestamp::from_unix_millis(at.unix_millis() + seconds * 1000);
    for (from, to) in [(shifted(times[0], -60), shifted(times[0], -1)), (shifted(times[1], 1), shifted(times[1], 60))] {
        assert_eq!(commits(&fixture, from, to).await, []);
    }
}

#[tokio::test]
async fn a_commit_is_shown_exactly_within_the_workspaces_bounds() {
    let fixture = Fixture::new().with("src/a b", "committed\n").with("../outside", "private\n");
    let fixture = fixture.with("buffaly.toml", "private\n").commit("..", "Start").with("src/a b", "later\n");
    let first = fixture.git(&["rev-parse", "HEAD"]);
    let fixture = fixture.with("../outside", "private too\n").commit("..", "Go on");
    let shown = show(&fixture, &first[..8]).await.unwrap();
    for part in [first.as_str(), "    Start\n", "+++ b/src/a b", "+committed\n", "Protected files left out: 1."] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
    assert!(!shown.contains("private") && !shown.contains("later"), "{shown}");
    let shown = show(&fixture, &fixture.git(&["rev-parse", "HEAD"])).await.unwrap();
    assert!(shown.ends_with("-committed\n+later\n") && !shown.contains("outside"), "{shown}");
    for wrong in ["HEAD", "main", "--output=x", "0000000", ""] {
        assert_eq!(show(&fixture, wrong).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn showing_a_commit_is_bounded_and_runs_no_program_of_the_repository() {
    let fixture = Fixture::new().with(".gitattributes", "* diff=own").with("big", "line\n".repeat(300_000));
    let fixture = fixture.commit(".", "Start");
    for setting in ["diff.external", "diff.own.command", "diff.own.textconv", "core.pager"] {
        fixture.git(&["config", setting, &fixture.telltale()]);
    }
    let shown = show(&fixture, &fixture.git(&["rev-parse", "HEAD"])).await.unwrap();
    assert!(shown.contains("it is over 1 MiB") && shown.len() < 1_100_000 && !fixture.path("../ran").exists());
}

#[tokio::test]
async fn a_merge_shows_only_what_it_changed_itself() {
    let fixture = Fixture::new().with("a", "1\n").commit(".", "Start");
    fixture.git(&["switch", "--create", "side"]);
    let fixture = fixture.with("theirs", "their line\n").commit(".", "Side");
    fixture.git(&["switch", "main"]);
    let fixture = fixture.with("ours", "our line\n").commit(".", "Main");
    fixture.git(&["merge", "--no-commit", "side"]);
    let fixture = fixture.with("a", "slipped in\n").with("buffaly.toml", "private\n").commit(".", "Merge");
    let shown = show(&fixture, &fixture.git(&["rev-parse", "HEAD"])).await.unwrap();
    assert!(shown.contains("++slipped in") && shown.contains("Protected files left out: 1."), "{shown}");
    assert!(["their line", "our line", "private"].iter().all(|text| !shown.contains(text)), "{shown}");
}

#[tokio::test]
async fn a_file_is_read_as_a_commit_has_it_unless_it_is_guarded() {
    let fixture = Fixture::new().with("src/a b", "old\n").with("wide", crate::fixture::utf16("é", u16::to_le_bytes));
    let fixture = fixture.with("long", "word ".repeat(300_000)).with("image", "\0").with("../outside", "x");
    let fixture = fixture.with(".env", "x").with("src/buffaly.toml", "x").with("pay/roll", "x").link("link", ".env");
    let mut fixture = fixture.with("deploy", "-----BEGIN PRIVATE KEY-----\nAAAA").commit("..", "All");
    fixture.workspace = fixture.workspace.clone().protect("pay");
    let (hash, fixture) = (fixture.git(&["rev-parse", "HEAD"]), fixture.with("src/a b", "new\n").with("later", ""));
    let file =
        async |path: &str| fixture.workspace.file(ShowFile::new(ShowCommit::new(session(), "ops", &hash), path)).await;

    for (path, text) in [("./src//a b", "old\n"), ("wide", "é"), ("link", ".env")] {
        assert_eq!(file(path).await.unwrap(), text);
    }
    assert!(file("long").await.unwrap().ends_with("word\n[The rest of the file is left out: it is over 1 MiB.]\n"));
    for path in [".env", "src/../.env", "src/buffaly.toml", "pay/roll", "deploy", "../outside", "/outside", "image", ""]
    {
        assert_eq!(file(path).await.unwrap_err().kind(), ErrorKind::Invalid, "{path}");
    }
    for path in ["later", "src", "src/", "*", ":/outside"] {
        assert_eq!(file(path).await.unwrap_err().kind(), ErrorKind::NotFound, "{path}");
    }
}
