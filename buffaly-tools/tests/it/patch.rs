//! `apply_patch`: its formats, where hunks go, and all or nothing.

use std::fs;

use serde_json::json;

use crate::fixture::{Fixture, fails, utf16};

impl Fixture {
    pub(crate) async fn patch(&self, patch: &str) -> Result<String, String> {
        self.call("apply_patch", json!({"patch": patch})).await
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let names = fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

/// A file's text after these hunks. A refusal must leave it as it was.
async fn updated(text: &str, hunks: &str) -> Result<String, String> {
    let fixture = Fixture::new().with("f", text);
    let outcome = fixture.patch(&format!("*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch")).await;
    outcome.map(|_| fixture.text("f")).inspect_err(|_| assert_eq!(fixture.text("f"), text))
}

const ENVELOPE: &str = "*** Begin Patch\n*** Update File: a\n@@\n one\n-two\n+2\n*** Add File: new/b c\n+bee\n\n+sea\n\
                        *** Delete File: gone\n*** Update File: old\n*** Move to: né\n*** End Patch\n";
const GIT: &str = "diff --git a/a b/a\nindex 1..2 100644\n--- a/a\n+++ b/a\n@@ -7,9 +7,1 @@ other\n one\n-two\n+2\n\
                   diff --git a/new/b c b/new/b c\nnew file mode 100644\n--- /dev/null\n+++ b/new/b c\t\n\
                   @@ -0,0 +1 @@\n+bee\n+\n+sea\n\
                   diff --git a/gone b/gone\ndeleted file mode 100644\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n\
                   diff --git a/old \"b/n\\303\\251\"\nsimilarity index 100%\nrename from old\nrename to \"n\\303\\251\"\n";
const PLAIN: &str = "--- a.orig\t2026-01-01\n+++ a\t2026-01-02\n@@ ... @@\n one\n-two\n+2\n\n\
                     --- /dev/null\n+++ new/b c\n@@ -0,0 +1,3 @@\n+bee\n+\n+sea\n--- gone\n+++ /dev/null\n@@\n-x\n\
                     --- a/old\n+++ b/né\n@@ -1 +1 @@\n kept\n";

#[tokio::test]
async fn one_call_adds_updates_deletes_and_moves_in_each_format_and_wrapping() {
    let wrappings = ["{}", "Here:\n```diff\n{}```\nDone.", "apply_patch <<'EOF'\n{}EOF\n", "\u{FEFF}{}\n\n"];
    let wrapped = [ENVELOPE, GIT, PLAIN].map(|patch| wrappings.map(|wrapping| wrapping.replace("{}", patch)));
    let others = [
        ENVELOPE.replace('\n', "\r\n"),
        ENVELOPE.replace("File: a\n", "File: a\n--- a/a\n+++ b/a\n"),
        format!("*** Begin Patch\n{GIT}*** End Patch"),
        format!("Subject: [PATCH] Tidy\n\n- a point\n---\n a | 2 +-\n\n{GIT}-- \n2.43.0\n"),
    ];
    for patch in wrapped.into_iter().flatten().chain(others) {
        let fixture = Fixture::new().with("a", "one\ntwo\n").with("gone", "x\n").with("old", "kept\n");
        let report = "Applied the patch.\nEdited `a`.\nCreated `new/b c`.\nDeleted `gone`.\nMoved `old` to `né`.";
        assert_eq!(fixture.patch(&patch).await.as_deref(), Ok(report), "{patch}");
        assert_eq!(["a", "new/b c", "né"].map(|name| fixture.text(name)), ["one\n2\n", "bee\n\nsea\n", "kept\n"]);
        assert_eq!(fixture.names(), ["a", "new", "né"]);
    }
}

const CODE: &str = "class A:\n  def f():\n    x\n  def g():\n    x\nclass B:\n  def f():\n    x\n";

#[tokio::test]
async fn a_hunk_goes_where_the_patch_says() {
    let changed = |nth: usize| {
        let at = CODE.match_indices('x').nth(nth).unwrap().0;
        Ok(format!("{}y{}", &CODE[..at], &CODE[at + 1..]))
    };
    for (hunks, nth) in [
        ("@@ class A\n@@ def f\n-    x\n+    y", 0),
        ("@@ def g():\n-    x\n+    y", 1),
        ("@@ def g():\n   def g():\n-    x\n+    y", 1),
        ("@@ class B:\n-    x\n+    y", 2),
        ("@@ -5,1 +5,1 @@\n-    x\n+    y", 1),
        ("-    x  \n+    y\n*** End of File", 2),
        ("-    x\n+    y\nclass B:", 1),
    ] {
        assert_eq!(updated(CODE, hunks).await, changed(nth), "{hunks}");
    }
    for (text, hunks, expected) in [
        ("a\nb\nc\n", "@@\n-c\n+3\n@@\n-a\n+1", "1\nb\n3\n"),
        ("x\na\nx\n", "@@\n-a\n+1\n@@\n-x\n+2", "x\n1\n2\n"),
        ("a\nb\nc\n", "@@\n-a\n+1\n b\n@@\n b\n-c\n+3", "1\nb\n3\n"),
        ("a\n\nb\n", " a\n\n-b\n+2\n\n", "a\n\n2\n"),
        ("a\nb\n", "@@ a\n+1", "a\n1\nb\n"),
        ("a", "+1\n*** End of File", "a\n1"),
        ("a", "-a\n\\ No newline at end of file\n+a", "a\n"),
        ("a\n", "-a\n+a\n\\ No newline at end of file", "a"),
        ("", "+1", "1\n"),
        ("a\n-- b\n", " a\n--- b\n+++ c", "a\n++ c\n"),
        ("a \r\nb\r\nc\nd\n", " a\n-b\n+1\n+2\n c\n+3", "a \r\n1\r\n2\r\nc\n3\nd\n"),
        ("[label: a]\n", "-[quoted label: a]\n+[quoted label: b]", "[label: b]\n"),
    ] {
        assert_eq!(updated(text, hunks).await.as_deref(), Ok(expected), "{hunks}");
    }
}

#[tokio::test]
async fn a_hunk_without_one_place_is_refused_with_the_text_to_copy() {
    for (hunks, reason) in [
        ("-    x\n+    y", "fits 3 places (lines 3, 5, 8)"),
        ("@@ class A:\n-    x\n+    y", "fits 2 places (lines 3, 5)"),
        ("@@ def f():\n-    x\n+    y", "fits 3 places"),
        ("@@ -4,1 +4,1 @@\n-    x\n+    y", "fits 3 places"),
        ("@@ class B:\n-  def g():\n+  def h():", "fits at line 4, but"),
        (" class B:\n+  z\n*** End of File", "fits at line 6, but"),
        ("@@ class A\n@@ def h\n+z", "does not say where"),
        ("@@ class C:\n-class B:\n+class D:", "fits at line 6, but"),
        ("@@ class A:\n@@ def f():\n-class B:\n+class D:", "fits at line 6, but"),
        ("+z", "does not say where"),
        ("-z\n+y", "has no line `z`"),
        ("-def g():\n+def h():", "indented as in the file"),
    ] {
        let refusal = updated(CODE, hunks).await.unwrap_err();
        assert!(refusal.contains(reason) && refusal.ends_with(CODE), "{hunks}: {refusal}");
    }
    fails(updated("a\nb\n", "@@\n-a\n-b\n@@\n-b\n+2").await, "Hunk 2 for `f` changes lines that another");
    fails(updated("a\n", " a").await, "would leave every file as it is");
}

#[tokio::test]
async fn a_fault_in_a_later_file_changes_no_earlier_one() {
    let fixture = Fixture::new().with("a", "one\n").with("b", "two\n").with("locked", "x\n").with("dir/c", "");
    let mut permissions = fs::metadata(fixture.path("locked")).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(fixture.path("locked"), permissions).unwrap();
    for (last, reason) in [
        ("*** Update File: b\n-three\n+3", "was not found"),
        ("*** Update File: missing\n-x", "use `*** Add File:`"),
        ("*** Add File: b\n+x", "exists already"),
        ("*** Update File: b\n*** Move to: a", "exists already"),
        ("*** Delete File: b\n-other", "was not found"),
        ("*** Delete File: dir", "it is a folder"),
        ("*** Delete File: locked", "read-only"),
        ("*** Add File: ../out\n+x", "outside the workspace"),
        ("*** Update File: b\n*** Move to: buffaly.toml", "is protected"),
        ("*** Add File: .buffaly-patch\n+[]", "is protected"),
        ("*** Add File: z\n+x\n*** Add File: z/y\n+x", "cannot patch `z`"),
        ("*** Add File: z\n+[The file is empty.]", "a remark of read_file"),
        ("*** Add File: z\ntext", "Line 7 of the patch, `text`, belongs to a new file"),
        ("*** Rename File: b", "is not a header"),
        ("*** Begin Patch\n*** Add File: z\n+cut sho", "may be cut short"),
        ("*** End Patch\n+more", "belongs to no file"),
    ] {
        let outcome = fixture.patch(&format!("*** Update File: a\n-one\n+1\n*** Add File: new/d\n+x\n{last}")).await;
        fails(outcome.clone(), reason);
        fails(outcome, "no file was changed");
        assert_eq!([fixture.text("a"), fixture.text("b")], ["one\n", "two\n"]);
        assert_eq!(fixture.names(), ["a", "b", "dir", "locked"], "{last}");
    }
    for patch in ["", "change one to 1", "@@\n-one\n+1", "diff --git a/a b/a\nold mode 100644\nnew mode 100755"] {
        fails(fixture.patch(patch).await, "in this form:\n*** Begin Patch");
    }
}

#[tokio::test]
async fn sections_build_on_each_other() {
    let fixture = Fixture::new().with("a", "A\n").with("b", "B\n").with("c", utf16("C\n", u16::to_le_bytes));
    let moves =
        [("a", "t"), ("b", "a"), ("t", "b")].map(|(from, to)| format!("*** Update File: {from}\n*** Move to: {to}\n"));
    let patch = moves.concat() + "*** Update File: b\n-A\n+1\n*** Delete File: c\n*** Add File: c\n+é";
    fixture.call("apply_patch", json!({"input": patch})).await.unwrap();
    assert_eq!([fixture.text("a"), fixture.text("b")], ["B\n", "1\n"]);
    assert_eq!((fixture.bytes("c"), fixture.names().len()), (utf16("é\n", u16::to_le_bytes), 3));
}

#[tokio::test]
async fn encodings_are_kept() {
    let change = "*** Update File: f\n-one\n+1";
    for (before, after) in [
        (utf16("one\r\né\r\n", u16::to_be_bytes), utf16("1\r\né\r\n", u16::to_be_bytes)),
        ("\u{FEFF}one\n".into(), "\u{FEFF}1\n".into()),
        (b"one\ncaf\xE9\n".into(), b"1\ncaf\xE9\n".into()),
    ] {
        let fixture = Fixture::new().with("f", before);
        fixture.patch(change).await.unwrap();
        assert_eq!(fixture.bytes("f"), after);
    }
    let fixture = Fixture::new().with("f", b"one\n\0").with("latin", b"one\n\xE9\n");
    fails(fixture.patch(change).await, "it is binary");
    fails(fixture.patch("*** Update File: latin\n-one\n+é").await, "two encodings");
    fails(fixture.patch("*** Delete File: latin\n*** Add File: latin\n+é").await, "is not UTF-8");
    fixture.patch("*** Update File: f\n*** Move to: g").await.unwrap();
    assert_eq!(fixture.bytes("g"), b"one\n\0");
}

#[cfg(unix)]
#[tokio::test]
async fn permissions_and_links_are_kept() {
    use std::os::unix::fs::PermissionsExt;
    let fixture = Fixture::new().with("run", "one\n").link("link", "run");
    fs::set_permissions(fixture.path("run"), fs::Permissions::from_mode(0o750)).unwrap();
    fixture.patch("*** Update File: link\n-one\n+1").await.unwrap();
    assert!(fixture.path("link").is_symlink());
    for patch in ["*** Delete File: link", "*** Delete File: none/../link", "*** Update File: link\n*** Move to: x"] {
        fails(fixture.patch(patch).await, "is a symbolic link");
    }
    fixture.patch("*** Update File: run\n*** Move to: bin/run").await.unwrap();
    assert_eq!(fixture.text("bin/run"), "1\n");
    assert_eq!(fs::metadata(fixture.path("bin/run")).unwrap().permissions().mode() & 0o777, 0o750);
}

#[tokio::test]
async fn every_file_that_needs_a_person_is_named_before_any_is_read() {
    let fixture = Fixture::new().with(".env", "KEY=1\n").with("a", "x\n");
    let patch = "*** Update File: .env\n-wrong\n*** Update File: a\n*** Move to: .git/hooks/pre-commit";
    let reasons = "`.env` may hold credentials; `.git/hooks/pre-commit` decides what programs run or what agents do";
    assert_eq!(fixture.patch(patch).await.unwrap_err(), reasons);
}

#[tokio::test]
async fn a_forged_journal_reaches_no_file_that_the_tools_guard() {
    let paths = [".git/config", "AGENTS.md", "buffaly.toml", "../outside", "free"];
    let mut fixture = Fixture::new().with("a", "text");
    let steps =
        paths.map(|path| json!({"path": path, "id": 1, "before": vec![7; 32], "after": null, "new_folders": 0}));
    let unmade = json!({"path": "a", "id": 2, "before": vec![7; 32], "after": null, "new_folders": 0});
    for folder in [".git", ".", ".."] {
        fixture = fixture.with(&format!("{folder}/.buffaly-patch-0000000000000001.old"), "forged");
    }
    let fixture = fixture.with(".buffaly-patch", json!([&steps[..], &[unmade]].concat()).to_string());
    fails(fixture.read("a").await, "except for `.git/config`");
    assert_eq!(paths.map(|path| fixture.path(path).exists()), [false, false, false, false, true]);
    assert_eq!(fixture.read("a").await.unwrap(), "text");
}

#[tokio::test]
async fn concurrent_patches_and_edits_all_land() {
    let lines = |word: &str| (0..24).map(|n| format!("{word} {n};\n")).collect::<String>();
    let fixture = &Fixture::new().with("a", lines("old")).with("b", lines("old"));
    let change = async |n: usize| {
        let (old, new) = (format!("old {n};"), format!("new {n};"));
        let [first, second] = if n.is_multiple_of(2) { ["a", "b"] } else { ["b", "a"] };
        if n.is_multiple_of(3) {
            return fixture.edit(first, &old, &new).await.and(fixture.edit(second, &old, &new).await);
        }
        let own = format!("*** Add File: {n}\n+x");
        let hunks = [first, second].map(|name| format!("*** Update File: {name}\n-{old}\n+{new}\n"));
        fixture.patch(&own).await.and(fixture.patch(&hunks.concat()).await)
    };
    futures::future::try_join_all((0..24).map(change)).await.unwrap();
    assert_eq!([fixture.text("a"), fixture.text("b")], [lines("new"), lines("new")]);
    assert_eq!(fixture.names().len(), 2 + 16);
}

#[tokio::test]
async fn many_hunks_are_placed_in_a_long_file_and_endless_searching_is_refused() {
    let text: String = (0..50_000).map(|n| format!("line {n}\n}}\n")).collect();
    let hunks: String = (1..5000).map(|n| format!("@@\n }}\n-line {n}0\n")).collect();
    assert_eq!(updated(&text, &hunks).await.unwrap().lines().count(), 100_000 - 4999);
    fails(updated(&"x\n".repeat(20_000), &"-x\n".repeat(10_000)).await, "repeats itself");
    fails(Fixture::new().patch(&"*** Delete File: a\n".repeat(201)).await, "at most 200");
}

#[tokio::test]
async fn a_diff_that_deletes_a_file_must_list_all_of_it() {
    let fixture = Fixture::new().with("a", "one\ntwo\n");
    fixture.read("a").await.unwrap();
    let patch = json!({"patch": "--- a/a\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n"});
    fails(fixture.call("apply_patch", patch).await, "only some of its lines");
    assert_eq!(fixture.bytes("a"), b"one\ntwo\n");
}
