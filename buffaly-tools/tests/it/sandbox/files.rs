use buffaly_core::store::OwnFiles;
use buffaly_tools::Sandbox;

use crate::{
    command::run,
    fixture::{Fixture, fails},
};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\nmade-up\n";

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_command_writes_only_to_the_workspace_its_own_tmp_and_named_folders() {
    let fixture = Fixture::new().with("../cache/old", "").with("../data/rows", "17\n").with("../other/file", "kept");
    let sandbox = Sandbox::new().writable(fixture.path("../cache")).unwrap().readable(fixture.path("../data")).unwrap();
    let fixture = fixture.link("out", "../other").confined_by(sandbox);

    let script = "cp ../data/rows here && cp here ../cache/new && cp here /tmp/buffaly-private && cat $(mktemp) /tmp/buffaly-private";
    assert_eq!(run(&fixture, script).await.unwrap(), "Exit status 0.\n17\n");
    assert_eq!((fixture.bytes("here"), fixture.bytes("../cache/new")), (b"17\n".into(), b"17\n".into()));
    assert!(!std::fs::exists("/tmp/buffaly-private").unwrap());
    for path in ["../beside", "../data/rows", "../other/file", "/usr/buffaly-test", "/buffaly-test", "/dev/new"] {
        fails(run(&fixture, &format!("echo > {path}")).await, "The sandbox may be the cause");
    }
    fails(run(&fixture, "echo > out/file").await, "FAILED");
    fails(run(&fixture, "mount -o remount,rw /usr || test -w /proc/sys/kernel/core_pattern").await, "FAILED");
    assert_eq!((fixture.bytes("../other/file"), fixture.bytes("../data/rows")), (b"kept".into(), b"17\n".into()));
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_command_reads_no_store_setting_or_credential() {
    let inside = [
        ".env",
        "api/.env.local",
        "secrets/db.yaml",
        ".aws/config",
        "buffaly.toml",
        "db/store",
        "db/store-wal",
        "pay/roll",
    ];
    let outside = ["../home/.ssh/id_rsa", "../home/notes", "../data/.netrc"];
    let mut fixture = inside.iter().chain(&outside).fold(Fixture::new(), |fixture, name| fixture.with(name, "made-up"));
    fixture.workspace = fixture.workspace.clone().protect("pay").expose("tests/server.key");
    let sandbox = Sandbox::new().readable(fixture.path("../data")).unwrap();
    let fixture = fixture
        .with("tls.pem", KEY)
        .with("tests/server.key", "sample")
        .with(".env.example", "free")
        .confined_by(sandbox);
    let _open = OwnFiles::declare([fixture.path("db/store")]);

    for name in inside.iter().chain(&outside).chain(&["tls.pem"]) {
        fails(run(&fixture, &format!("cat {name}")).await, "The sandbox may be the cause");
        let tries = format!(
            "chmod 700 $(dirname {name}) {name}; ln {name} link; mv {name} moved; echo > {name}; cat {name} link moved; rm -f {name}"
        );
        let output = format!("{:?}", run(&fixture, &tries).await);
        assert!(!output.contains("made-up") && fixture.bytes(name).len() > 1, "{name}: {output}");
    }
    assert_eq!(run(&fixture, "cat tests/server.key .env.example").await.unwrap(), "Exit status 0.\nsamplefree");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn one_command_cannot_uncover_a_secret_for_the_next() {
    let fixture = Fixture::new()
        .with("secrets/db.yaml", "made-up")
        .with("secrets/readme", "")
        .with("app/.env", "made-up")
        .confined();
    fails(run(&fixture, "mv secrets plain").await, "The sandbox may be the cause");
    fails(run(&fixture, "mv app node_modules").await, "busy");
    run(&fixture, "python3 -c 'import os; os.rename(\"secrets/readme\", \"readme\")' && chmod 0 app").await.unwrap();
    fails(run(&fixture, "chmod 755 app; cat app/.env").await, "Permission denied");
    fixture.host("chmod 755 app; echo made-up > .npmrc");
    fails(run(&fixture, "cat .npmrc").await, "hides `.npmrc`");
    run(&fixture, "echo {} > account.json").await.unwrap();
    std::fs::write(fixture.path("account.json"), KEY).unwrap();
    fails(run(&fixture, "cat account.json").await, "hides `account.json`");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn instructions_stay_as_they_are_and_a_store_gets_no_journal() {
    let fixture = Fixture::new()
        .with("docs/AGENTS.md", "Be kind.")
        .with(".agents/skills/a/SKILL.md", "")
        .with("store", "")
        .confined();
    let _open = OwnFiles::declare([fixture.path("store")]);
    assert_eq!(run(&fixture, "cat docs/AGENTS.md").await.unwrap(), "Exit status 0.\nBe kind.");
    for script in ["echo >> docs/AGENTS.md", "rm docs/AGENTS.md", "mkdir .agents/skills/b", "mv .agents other"] {
        fails(run(&fixture, script).await, "The sandbox may be the cause");
    }
    assert!(run(&fixture, "echo > store-journal").await.unwrap().contains("set aside"));
    assert_eq!(fixture.host("ls"), "docs\nstore\nstore-journal.unapproved\n");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn an_ordinary_failure_is_not_blamed_on_the_sandbox() {
    let fixture = Fixture::new().confined();
    for script in
        ["cat missing", "exit 3", "nothing-of-this-name", "cat /tmp/none", "git status", "python3 -c 'import absent'"]
    {
        let failure = run(&fixture, script).await.unwrap_err();
        assert!(!failure.contains("sandbox"), "{failure}");
    }
    assert!(!run(&fixture, "echo Connection refused").await.unwrap().contains("sandbox"));
}

#[tokio::test]
async fn too_many_guarded_files_are_refused() {
    let fixture =
        (0..501).fold(Fixture::new(), |fixture, number| fixture.with(&format!("{number}.key"), "")).confined();
    fails(run(&fixture, "true").await, "can guard 500 files");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn credentials_beside_the_users_programs_are_hidden() {
    let own = Fixture::new().with("tool", "made-up").with(".env", "made-up");
    let folder = own.path("").components().collect::<std::path::PathBuf>();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let test = "sandbox::files::credentials_beside_the_users_programs_are_hidden";
    if !super::ran_again_with(test, &[("PATH", path.as_ref()), ("OWN", folder.as_ref())]) {
        let output = run(&Fixture::new().confined(), "cat $OWN/tool $OWN/.env").await.unwrap_err();
        assert_eq!(output.matches("made-up").count(), 1, "{output}");
    }
}
