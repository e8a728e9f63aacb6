use buffaly_tools::{Sandbox, Workspace};

use crate::{
    command::run,
    fixture::{Fixture, fails},
};

const INIT: &str = "git init -q; git config user.name Tester; git config user.email tester@example.com";

fn repository() -> Fixture {
    let fixture = Fixture::new().with("code", "one\n").with("buffaly.toml", "committed\n");
    fixture.host(&format!("{INIT}; git add -A; git commit -qm first"));
    fixture.confined()
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_commit_works_and_neither_takes_nor_changes_hidden_files() {
    let fixture =
        repository().with("buffaly.toml", "made-up\n").with("app/.env", "made-up").with(".aws/config", "made-up");
    fixture.host("git remote add origin https://user:made-up@example.com/a.git; git config http.extraHeader made-up");

    let script =
        "cat .git/config buffaly.toml; echo two > code; git add -A && git commit -qm second && git status --short";
    let output = run(&fixture, script).await.unwrap();

    assert!(output.contains("https://example.com/a.git") && output.ends_with("committed\n"), "{output}");
    assert!(!output.contains("made-up"), "{output}");
    assert_eq!(fixture.host("git show --format=%s --name-status"), "second\n\nM\tcode\n");
    assert_eq!(fixture.host("git status --short"), " M buffaly.toml\n?? .aws/\n?? app/\n");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn hooks_and_settings_cannot_be_written() {
    let fixture = repository().with("checks/pre-push", "");
    fixture.host("git config core.hooksPath checks; git init -q vendor/lib");
    let state = || fixture.host("cat .git/config vendor/lib/.git/config; ls .git/hooks vendor/lib/.git/hooks checks");
    let before = state();
    for script in [
        "echo > .git/hooks/pre-commit",
        "echo > checks/pre-commit",
        "git config core.fsmonitor ./code",
        "echo >> .git/config",
        "mv .git other",
        "rm -r .git/hooks",
        "echo > vendor/lib/.git/hooks/pre-commit",
        "git -C vendor/lib config alias.st '!code'",
    ] {
        fails(run(&fixture, script).await, "The sandbox may be the cause");
    }
    assert_eq!(state(), before);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn new_hooks_and_settings_are_set_aside() {
    let fixture = repository().with("plant", "#!/bin/sh\ntouch \"$MARK\"\n");
    let new = format!("mkdir sub; cd sub; {INIT}; git commit -qm a --allow-empty; git -C .. add sub 2>/dev/null");
    assert_eq!(
        run(&fixture, &format!("chmod +x plant; {new}; cd ..; cp -r sub/.git plain")).await.unwrap(),
        "Exit status 0."
    );
    let monitor = "git config -f $G/config core.fsmonitor $PWD/plant; cp plant $G/hooks/pre-commit";
    for script in [
        format!("G=two/.git; git init -q two; cp sub/.git/config $G; {monitor}"),
        format!(
            "G=node_modules/g; mkdir node_modules three; cp -r plain $G; {monitor}; echo gitdir: ../$G > three/.git"
        ),
        format!("G=node_modules/h; cp -r plain $G; {monitor}; echo ../$G > .git/commondir"),
    ] {
        let output = run(&fixture, &script).await.unwrap();
        assert!(output.contains("It has set aside"), "{output}");
    }
    fixture.host("export MARK=$PWD/mark; for tree in . two three; do git -C $tree commit -qam b --allow-empty; done");
    assert!(!fixture.path("mark").exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_linked_working_tree_commits_but_no_other_repository_is_reached() {
    let mut fixture = repository().with(".env", "made-up");
    fixture.host("git add .env; git commit -qm secret; git worktree add -q ../tree HEAD~; mkdir ../forged");
    fixture.workspace = Workspace::open(fixture.path("../tree")).unwrap().sandbox(Sandbox::new());
    run(&fixture, "echo two > code; git commit -qam linked").await.unwrap();
    assert_eq!(fixture.host("git -C ../tree log -1 --format=%s"), "linked\n");
    for script in [
        "echo > ../work/.git/hooks/pre-commit",
        "echo > .git",
        "echo > ../work/.git/worktrees/tree/commondir",
        "cat ../work/code",
    ] {
        fails(run(&fixture, script).await, "The sandbox may be the cause");
    }

    fixture.workspace = Workspace::open(fixture.path("../forged")).unwrap().sandbox(Sandbox::new());
    for target in ["../work/.git", "../work/.git/worktrees/tree"] {
        fixture.host(&format!("cd ../forged; echo gitdir: {target} > .git; echo > .env"));
        let output = run(&fixture, "cat .env; git log").await.unwrap_err();
        assert!(!output.contains("made-up"), "{output}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_users_name_and_ignored_files_carry_over_and_their_credentials_do_not() {
    let home = Fixture::new().with("ignore", "*.swp\n");
    let ignore = home.path("ignore").display().to_string();
    let home = home.with("config", format!("[user]\nname = \"A \\\"B\\\" C\"\nemail = a@example.com\n[github]\ntoken = made-up\n[core]\nexcludesFile = {ignore}\n"));
    let test = "sandbox::git::the_users_name_and_ignored_files_carry_over_and_their_credentials_do_not";
    let (token, address) = ("made-up-17".as_ref(), "postgres://app:made-up@localhost/app".as_ref());
    if super::ran_again_with(
        test,
        &[("GIT_CONFIG_GLOBAL", home.path("config").as_ref()), ("GITHUB_TOKEN", token), ("DATABASE_URL", address)],
    ) {
        return;
    }
    let fixture = Fixture::new().with("code", "").with("code.swp", "").confined();
    let output =
        run(&fixture, "git init -q; git add -A; git commit -qm first; git config -l; env; cat /proc/*/environ").await;
    assert!(
        output.as_ref().is_ok_and(|output| output.contains("SECOND_RUN") && !output.contains("made-up")),
        "{output:?}"
    );
    assert_eq!(fixture.host("git show --format=%an --name-only"), "A \"B\" C\n\ncode\n");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_reset_works_and_a_checkout_that_leaves_a_guarded_file_stale_says_so() {
    let fixture = repository().with("AGENTS.md", "old");
    fixture.host("git add -A; git commit -qm old; git branch old; echo new > AGENTS.md; git commit -qam new");
    assert_eq!(
        run(&fixture, "echo > code; git reset -q --hard; git commit -qm a --allow-empty").await.unwrap(),
        "Exit status 0."
    );
    let output = format!("{:?}", run(&fixture, "git checkout old").await);
    assert!(output.contains("Do NOT commit"), "{output}");
}
