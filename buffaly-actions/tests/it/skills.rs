//! `SKILL.md` folders.

use std::{fs, path::Path};

use buffaly_actions::{Discovery, Skill};
use serde_json::json;

use crate::support::*;

const SKILL: &str = "---\nname: release-notes\nmetadata:\n  name: other\n  tags: [a, b]\ndescription: >\n  Writes notes\n  \
                     for a release.\n---\n\nList the changes.\n\n---\nThen sort them.\n";

fn put(root: &Path, path: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), content).unwrap();
}

#[test]
fn a_skill_is_read_however_an_editor_saved_it() {
    let root = tempfile::tempdir().unwrap();
    let nameless = SKILL.replace("name: release-notes\n", "");
    for text in [SKILL.to_owned(), format!("\u{feff}{}", SKILL.replace('\n', "\r\n")), format!("\n{SKILL}"), nameless] {
        put(root.path(), "release-notes/SKILL.md", text);
        let skill = Skill::load(root.path().join("release-notes")).unwrap();
        assert_eq!((skill.name(), skill.description()), ("release-notes", "Writes notes for a release."));
        assert_eq!(skill.instructions(), "List the changes.\n\n---\nThen sort them.");
    }
}

#[test]
fn loose_front_matter_is_read_as_its_writer_meant_it() {
    let root = tempfile::tempdir().unwrap();
    let load = |text: &[u8]| {
        put(root.path(), "folder/skill.md", text);
        Skill::load_all(root.path()).unwrap().remove(0).unwrap()
    };
    for (fields, description) in [
        ("description: Closes: totals. Use when: due:", "Closes: totals. Use when: due:"),
        ("description: Closes.\n  Use when: due\n# A remark\nlicense: MIT", "Closes. Use when: due"),
        ("description: Fixes issue #12 in C# code", "Fixes issue #12 in C# code"),
        ("description: Fixes it # a remark", "Fixes it"),
        ("description:\n  Use when: due", "Use when: due"),
        ("description: Closes\nthe month, see\nhttps://example.com", "Closes the month, see https://example.com"),
        ("description: \"Say \"close\" to start\"", "Say \"close\" to start"),
        ("description: 'The month's end'", "The month's end"),
        ("description: \"Close\" starts it", "\"Close\" starts it"),
        ("description: \"In C:\\Users\"", "In C:\\Users"),
        ("description: [Beta] `close` it", "[Beta] `close` it"),
        ("description: **Closes** it", "**Closes** it"),
        ("description: > Closes\n\tthe month", "Closes the month"),
        ("Description:Closes", "Closes"),
        ("description：结账", "结账"),
        ("hint: [month] [year]\ndescription: |\n  One: a\n  Two\nglobs: *.csv", "One: a\nTwo"),
        ("metadata:\n\tdescription: other\ndescription: \"A\\tB\" # A remark", "A\tB"),
        ("description: ~", "Start here, and go on."),
    ] {
        let skill =
            load(format!("---\nname: close\n{fields}\n---\n# Title\n\nStart here,\nand go on.\n\nEnd.").as_bytes());
        assert_eq!((skill.name(), skill.description()), ("close", description), "{fields}");
        assert!(skill.instructions().starts_with("# Title"));
    }
    let utf16: Vec<_> = format!("\u{feff}{SKILL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [utf16, format!("<!-- MIT -->\n{SKILL}").into()] {
        assert_eq!(load(&text).description(), "Writes notes for a release.");
    }
    let bare = load(b"# Closing\nCloses the month.");
    assert_eq!((bare.name(), bare.description()), ("folder", "Closes the month."));
}

#[test]
fn a_bad_skill_is_named_with_its_fault_and_costs_no_other() {
    let root = tempfile::tempdir().unwrap();
    put(root.path(), "good/SKILL.md", SKILL);
    put(root.path(), "notes/README.md", "Not a skill.");
    let (long, deep) = (format!("---\nname: {}\n---", "n".repeat(65)), format!("---\na: {}\n---", "[".repeat(100_000)));
    for (text, words) in [
        (&b""[..], "neither a `description` nor instructions"),
        (b"---\nname: a\ndescription: b\n", "must end with a line of `---`"),
        (b"---\nname: a\ndescription:\n---", "neither a `description`"),
        (b"---\ndescription: caf\xe9\n---", "not UTF-8"),
        (b"\xff\xfe-", "not UTF-8"),
        (long.as_bytes(), "1 to 64"),
        (deep.as_bytes(), "neither a `description`"),
    ] {
        put(root.path(), "bad/SKILL.md", text);
        let [bad, good] = Skill::load_all(root.path()).unwrap().try_into().unwrap();
        assert_says(bad.as_ref().unwrap_err(), "SKILL.md");
        assert_says(bad.unwrap_err(), words);
        assert_eq!(good.unwrap().name(), "release-notes");
    }
    assert_says(Skill::load_all(root.path().join("missing")).unwrap_err(), "missing");
}

#[tokio::test]
async fn an_agent_finds_a_skill_and_reads_it_and_only_its_files() {
    let root = tempfile::tempdir().unwrap();
    put(root.path(), "notes/SKILL.md", SKILL);
    put(root.path(), "notes/references/style.md", "Be brief.");
    put(root.path(), "notes/.env", "hidden");
    put(root.path(), "notes/credentials.json", "{}");
    put(root.path(), "notes/deploy", "-----BEGIN PRIVATE KEY-----\nAAAA");
    put(root.path(), "outside.txt", "outside");
    #[cfg(unix)]
    std::os::unix::fs::symlink(root.path().join("outside.txt"), root.path().join("notes/link")).unwrap();
    let desk = Desk::with(Discovery::new().skills(Skill::load(root.path().join("notes"))), |profile, _| profile).await;

    assert_eq!(desk.find("to write release notes").await, "release-notes (skill): Writes notes for a release.");
    assert!(desk.run("release-notes", json!({})).await.text.ends_with("Then sort them."));
    assert_eq!(desk.run("release-notes", json!({"file": "./references/style.md"})).await.text, "Be brief.");
    for path in ["../outside.txt", root.path().join("outside.txt").to_str().unwrap(), ".env", "link"] {
        assert_says(desk.run("release-notes", json!({"file": path})).await.text, "has no file");
    }
    for path in ["credentials.json", "deploy"] {
        assert_says(desk.run("release-notes", json!({"file": path})).await.text, "may hold credentials");
    }
    assert_says(
        desk.write(&action("ToReleaseNotes", "to note", "return order;")).await.unwrap_err(),
        "taken by the skill",
    );
}
