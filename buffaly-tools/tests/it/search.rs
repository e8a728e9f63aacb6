use serde_json::json;

use crate::fixture::{Fixture, fails, utf16};

fn project() -> Fixture {
    Fixture::new()
        .with(".git/config", "needle")
        .with(".git/info/exclude", "private\n")
        .with(".gitignore", "\u{FEFF}/target/\r\n*.log\r\n")
        .with("private", "needle")
        .with("src/.gitignore", "!kept.log\n")
        .with("src/kept.log", "needle")
        .with("src/lost.log", "needle")
        .with("src/target/a.rs", "hay\nneedle\n")
        .with("target/out", "needle")
}

#[tokio::test]
async fn a_listing_leaves_out_what_git_ignores_and_says_so() {
    let expected = ".gitignore\nsrc/\nsrc/.gitignore\nsrc/kept.log\nsrc/target/\nsrc/target/a.rs\n\
        [Ignored by git and left out: 3. Give one as path to see it.]\n";
    assert_eq!(project().call("list_files", json!({})).await.unwrap(), expected);
}

#[tokio::test]
async fn grep_obeys_ignore_files_also_from_above_its_start() {
    for path in ["", "src"] {
        let found = project().grep("needle", path).await.unwrap();
        assert!(found.starts_with("src/kept.log:1:needle\nsrc/target/a.rs:2:needle\n[Ignored"), "{found}");
    }
}

#[tokio::test]
async fn an_ignored_path_is_searched_when_named() {
    assert_eq!(project().grep("needle", "target").await.unwrap(), "target/out:1:needle\n");
    assert_eq!(project().grep("needle", "src/lost.log").await.unwrap(), "src/lost.log:1:needle\n");
}

#[tokio::test]
async fn a_glob_matches_a_name_or_a_path() {
    let fixture = Fixture::new().with("src/deep/a.rs", "x").with("src/deep/b.md", "x");
    for glob in ["*.rs", "deep/*.rs", "./src/**/*.{rs,c}"] {
        let listed = fixture.call("list_files", json!({"path": "src", "glob": glob})).await;
        assert_eq!(listed.unwrap(), "src/deep/a.rs\n");
    }
    assert_eq!(fixture.call("grep", json!({"pattern": "x", "glob": "*.md"})).await.unwrap(), "src/deep/b.md:1:x\n");
    let expected = "[No files found.]\n\
        [Nothing in `.` matches the glob `*.py`. The workspace holds `src/`. Leave out glob to list all.]\n";
    assert_eq!(fixture.call("list_files", json!({"glob": "*.py"})).await.unwrap(), expected);
}

#[tokio::test]
async fn a_cut_listing_still_shows_the_top_level() {
    let fixture = (0..600).fold(Fixture::new().with("z.txt", ""), |fixture, n| fixture.with(&format!("a/{n:03}"), ""));
    let listed = fixture.list(".").await.unwrap();
    assert_eq!(listed.lines().count(), 501);
    assert!(listed.contains("\nz.txt\n[Stopped at 500 entries: `a/498`"), "{listed}");
}

#[tokio::test]
async fn grep_bounds_its_matches_and_their_length() {
    let long = format!("{0}needle{0}", "€".repeat(5000));
    let fixture = Fixture::new().with("many", "needle\n".repeat(1000)).with("long", long);
    let many = fixture.grep("needle", "many").await.unwrap();
    assert!(many.contains("many:200:needle\n[Stopped at 200 matches; there are more"));
    let long = fixture.grep("needle", "long").await.unwrap();
    assert!(long.len() < 350 && long.starts_with("long:1:…€") && long.contains("€needle€") && long.ends_with("€…\n"));
}

#[tokio::test]
async fn grep_reads_every_text_encoding_and_counts_binaries() {
    let fixture = Fixture::new()
        .with("binary", b"needle\0")
        .with("crlf", "Needle\r\n")
        .with("latin", b"\xE9 needle")
        .with("wide", utf16("é needle\r\n", u16::to_le_bytes));
    let expected = "crlf:1:Needle\nlatin:1:\\xE9 needle\nwide:1:é needle\n\
        [Links and binary or unreadable files not searched: 1.]\n";
    assert_eq!(fixture.grep("(?i)needle$", ".").await.unwrap(), expected);
    fails(fixture.grep("needle", "binary").await, "binary");
}

#[tokio::test]
async fn bad_searches_say_what_to_correct() {
    let fixture = Fixture::new().with("a", "hay");
    let expected = "[No matches.]\n[Files searched in the workspace: 1. Read the file, or try another pattern.]\n";
    assert_eq!(fixture.grep("needle", ".").await.unwrap(), expected);
    fails(fixture.grep("main(", ".").await, "backslash");
    fails(fixture.grep("x", "missing").await, "does not exist");
    fails(fixture.list("missing").await, "does not exist");
    fails(fixture.call("list_files", json!({"glob": "[a"})).await, "Write a glob");
}
