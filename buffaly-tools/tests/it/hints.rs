//! A call that goes wrong gives what the next one needs.

use serde_json::json;

use crate::fixture::{Fixture, fails};

fn project() -> Fixture {
    Fixture::new()
        .with("README.md", "Call total(1) first.\n")
        .with("docs/notes.txt", "one\n")
        .with("src/billing.py", "def Compute_Total(x):\n")
}

fn long_file() -> String {
    (1..=3000).map(|n| format!("setting_{n} = value {n}\n")).collect()
}

#[tokio::test]
async fn a_missed_edit_ends_in_the_whole_of_a_short_file() {
    let content = "name = a\n\tlimit = 12\n";
    let fixture = Fixture::new().with("a", content);
    for (old, new) in [("limit = 30", "limit = 5"), ("", "limit = 5"), ("limit = 5", "limit = 5")] {
        let error = fixture.edit("a", old, new).await.unwrap_err();
        assert!(error.ends_with(&format!("reads:\n{content}")), "{error}");
    }
    fails(fixture.edit("a", "", "x").await, "write_file");
}

#[tokio::test]
async fn a_missed_edit_of_a_long_file_shows_the_closest_lines() {
    let fixture = Fixture::new().with("a", long_file() + "retry_limit = 7\n" + &long_file());
    for old in ["retry_limit=3", "a:3001:retry_limit = 7", "retry_limit = 7 # old"] {
        let error = fixture.edit("a", old, "x").await.unwrap_err();
        let (_, shown) = error.split_once("from line 2998, reads:\n").expect(&error);
        assert_eq!((shown.lines().count(), shown.lines().nth(3)), (7, Some("retry_limit = 7")));
    }
    fails(fixture.edit("a", "nothing alike", "x").await, "grep or read_file");
}

#[tokio::test]
async fn a_miss_by_whitespace_alone_gives_the_exact_text() {
    let fixture = Fixture::new().with("a", "size = 4\n\tshade = é\nx = 1\nx =1\n");
    for (old, exact) in [("shade=é", "shade = é"), ("  shade = é\n", "\tshade = é\n"), ("4 shade", "4\n\tshade")] {
        let error = fixture.edit("a", old, "z").await.unwrap_err();
        assert!(error.ends_with(&format!("as old_text:\n{exact}")), "{error}");
    }
    for old in ["x=1", "   "] {
        fails(fixture.edit("a", old, "z").await, "the file, which reads:");
    }
}

#[tokio::test]
async fn what_an_edit_shows_of_an_endless_line_is_bounded() {
    let fixture = Fixture::new().with("a", format!("{0} marker=1 {0} other {0} other", "€".repeat(100_000)));
    let missed = fixture.edit("a", "marker=2", "x").await.unwrap_err();
    let several = fixture.edit("a", "other", "x").await.unwrap_err();
    let made = fixture.edit("a", "marker=1", "marker=3").await.unwrap();
    for (shown, part) in [(missed, "€ marker=1 €"), (several, "€ other €"), (made, "€ marker=3 €")] {
        assert!(shown.len() < 2400 && shown.contains(part) && !shown.contains(r"\x"), "{shown}");
    }
}

#[tokio::test]
async fn several_matches_are_shown_with_their_neighbours() {
    let fixture = Fixture::new().with("a", format!("[x]\nport\n{}[y]\nport\n", long_file()));
    let error = fixture.edit("a", "port", "z").await.unwrap_err();
    assert!(error.contains("line 2:\n[x]\nport\n") && error.ends_with("line 3004:\n[y]\nport"), "{error}");
}

#[tokio::test]
async fn a_missing_path_names_its_look_alikes() {
    let fixture = project().with("Memo\u{202F}1.txt", "");
    for (typed, meant) in [
        ("notes.txt", "`docs/notes.txt`"),
        ("readme.MD", "`README.md`"),
        ("src/billing.js", "`src/billing.py`"),
        ("src/biling.py", "`src/billing.py`"),
        ("Memo 1.txt", "`Memo\u{202F}1.txt` (with the character U+202F)"),
    ] {
        fails(fixture.read(typed).await, &format!("does not exist. Did you mean {meant}?"));
    }
}

#[tokio::test]
async fn a_path_like_no_other_shows_its_folder() {
    let fixture = (0..50).fold(project(), |fixture, n| fixture.with(&format!("many/{n:02}"), ""));
    fails(fixture.read("src/deep/other.c").await, "`src` holds `src/billing.py`.");
    fails(fixture.read("src").await, "is a folder. Name a file. `src` holds `src/billing.py`.");
    fails(fixture.read("many").await, "`many/19` and more.");
    fails(fixture.edit("other.c", "", "x").await, "`src/`. To create a file, use write_file.");
    fails(fixture.grep("x", "project").await, "Leave out path");
    fails(fixture.list("src/*.c").await, "Wildcards go in glob");
}

#[tokio::test]
async fn a_made_up_path_names_the_file_that_was_meant() {
    let fixture = project();
    for path in ["/path/to/notes.txt", "path/to/your/notes.txt", "~/notes.txt", "<project>/notes.txt"] {
        fails(fixture.read(path).await, "relative to the workspace. Did you mean `docs/notes.txt`?");
        fails(fixture.write(path, "x").await, "use the path `notes.txt`.");
    }
    fails(fixture.write("/path/to/new/a", "x").await, "use the path `new/a`.");
    fails(fixture.write("../app/src/new.py", "x").await, "use the path `src/new.py`.");
    assert!(!fixture.path("path").exists() && !fixture.path("~").exists());
    fixture.with("path/real", "").write("path/to/a", "x").await.unwrap();
}

#[tokio::test]
async fn a_search_that_finds_nothing_says_which_one_would() {
    let fixture = project();
    for (arguments, advice) in [
        (json!({"pattern": "def", "path": "docs"}), "`docs`: 1. Without path and glob, it matches in `src/billing.py`"),
        (json!({"pattern": "def", "glob": "*.js"}), "`*.js`: 0. Without path and glob, it matches in `src/billing.py`"),
        (json!({"pattern": "compute_total"}), "`(?i)compute_total` matches in `src/billing.py`"),
        (json!({"pattern": "total(1)"}), r"`total\(1\)` matches in `README.md`"),
        (json!({"pattern": r"fn \bCompute_Total"}), "`(?i)Compute_Total` matches in `src/billing.py`"),
        (json!({"pattern": "notes.txt"}), "the name of `docs/notes.txt`"),
    ] {
        let found = fixture.call("grep", arguments).await.unwrap();
        assert!(found.starts_with("[No matches.]") && found.contains(advice), "{found}");
    }
    let listed = fixture.call("list_files", json!({"path": "docs", "glob": "*.py"})).await.unwrap();
    assert!(listed.contains("Without path, it matches `src/billing.py`."), "{listed}");
    fails(fixture.grep("total(", ".").await, r"unclosed group. A backslash makes a character literal");
    fails(fixture.grep("total(", ".").await, r"use `total\(`");
    fails(fixture.grep("*.py", ".").await, "list_files with glob");
}

#[tokio::test]
async fn no_hint_names_what_is_protected_or_outside() {
    let mut fixture = project().with("vault/hidden.txt", "secret").with("../hidden.txt", "secret");
    fixture.workspace = fixture.workspace.clone().protect("vault");
    for outcome in [
        fixture.read("hidden.md").await,
        fixture.read("../hidden.md").await,
        fixture.read("").await,
        fixture.list("vaults2").await,
        fixture.grep("SECRET", "docs").await,
        fixture.grep("hidden", "docs").await,
        fixture.call("list_files", json!({"path": "docs", "glob": "hid*"})).await,
    ] {
        let shown = outcome.unwrap_or_else(|error| error);
        assert!(!shown.contains("hidden.txt") && !shown.contains("vault/"), "{shown}");
    }
}

#[tokio::test]
async fn a_remark_of_read_file_is_never_written_back() {
    for content in [long_file().into_bytes(), Vec::new(), b"caf\xE9\n".to_vec(), vec![b'x'; 2 << 20]] {
        let fixture = Fixture::new().with("a", &content);
        fails(fixture.write("a", &fixture.read("a").await.unwrap()).await, "remark of read_file");
        assert!(fixture.bytes("a") == content);
    }
}
