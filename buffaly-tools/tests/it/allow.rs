//! Rules that allow one command.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use buffaly_core::{ErrorKind, Policy, Ruling, tool::ToolCall};
use buffaly_tools::AllowList;
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

fn approves(list: &AllowList, tool: &str, arguments: Value) -> bool {
    futures::FutureExt::now_or_never(list.check(&ToolCall::for_test(arguments).named(tool))) == Some(Ruling::Approve)
}

fn allows(rule: &str, command: &str) -> bool {
    approves(&AllowList::new([format!("run_command({rule})")]).unwrap(), "run_command", json!({"command": command}))
}

#[test]
fn a_rule_allows_its_words_with_further_arguments_however_they_are_quoted() {
    for command in [
        "cargo test",
        "  cargo\ttest -p a --features=b,c -- --nocapture\n",
        r#"'cargo' "te"s\t"#,
        r#"cargo test "a; b | (c) > *" 'it costs $5 `or so`' \; \$x "\$y" HEAD~1 größe ''"#,
        "cargo test 'two\nlines'",
    ] {
        assert!(allows("cargo test", command), "{command}");
    }
    assert!(allows("grep 'a b'", r"grep a\ b x") && !allows("grep 'a b'", "grep a b"));
}

#[test]
fn a_rule_allows_nothing_that_the_shell_would_do_more_with() {
    let ends = [
        "s",
        "; a",
        " && a",
        " || a",
        " | a",
        " &",
        "\na",
        " \\\n a",
        " > a",
        " 2>&1",
        " < a",
        " <<a",
        " $(a)",
        " `a`",
        " \"$(a)\"",
        " \"`a`\"",
        " $A",
        " \"${A}\"",
        r#" "\\$A""#,
        " $'a'",
        " $((1))",
        " <(a)",
        " *",
        " a?",
        " [a]",
        " {a,b}",
        " ~",
        " a=~",
        " # a",
        " #'\na #'",
        " 'a",
        " \\",
        "\r",
        " \0",
        "\u{a0}a",
        "() (a)",
    ];
    let others = ["cargo", "", "A=1 cargo test", "(cargo test)", "! cargo test", "./cargo test", "'cargo test'"];
    let deep = format!("cargo test {}", "$(".repeat(100_000));
    for command in ends.map(|end| format!("cargo test{end}")).into_iter().chain(others.map(Into::into)).chain([deep]) {
        assert!(!allows("cargo test", &command), "{command}");
    }
}

#[test]
fn a_rule_covers_no_other_tool_and_no_argument_that_gives_more_power() {
    let list = AllowList::new(["edit_file", "run_command(ls)"]).unwrap();
    let plain =
        json!({"command": "ls", "timeout_seconds": 5, "background": true, "secrets": [], "outside_sandbox": false});
    assert!(approves(&list, "run_command", plain) && approves(&list, "edit_file", json!({})));
    assert!(!approves(&list, "other", json!({"command": "ls"})));
    for arguments in
        [json!({"command": "ls", "secrets": ["A"]}), json!({"command": "ls", "outside_sandbox": true}), json!(["ls"])]
    {
        assert!(!approves(&list, "run_command", arguments));
    }
}

#[test]
fn commas_separate_items_only_outside_a_rule() {
    let items = ["grep", "run_command(cut -d, -f1,2)", "run_command(echo 'a), b')", "run_command(ls)"];
    assert_eq!(AllowList::split(&format!(" {},, ", items.join(" , "))), items);
    assert!(AllowList::new(items).unwrap().tools().eq(["grep", "run_command", "run_command", "run_command"]));
}

#[test]
fn an_item_that_cannot_be_understood_is_an_error_that_names_it() {
    for (item, cause) in [
        ("run_command(cargo test", "closing parenthesis"),
        ("run_command( )", "names no command"),
        ("run_command(cargo test *)", "without a *"),
        ("run_command(a && b)", "no operator"),
        ("run_command(A=1 b)", "assignment"),
        ("write_file(src)", "only run_command"),
        ("(ls)", "only run_command"),
        ("cargo test", "neither a tool's name"),
    ] {
        let error = AllowList::new([item]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(item) && error.to_string().contains(cause), "{error}");
    }
}

/// A command line of pieces that mean something to a shell, some of them inside quotes.
fn command_line() -> impl Strategy<Value = String> {
    let plain = select(&[" ", " ", "\t", "a", "other", "é", "-x", "=", ",", "_", "%", "1", ":"][..]);
    let special = "; & | < > ( ) # * ? [a] {a,b} ! ~ $ $A ${A} $(other) `other` ` \\ \\\\ ' \" \n &&other ;other";
    let special = select(special.split(' ').collect::<Vec<_>>());
    let bare = prop_oneof![2 => plain.clone(), 1 => special.clone()];
    let inside = vec(prop_oneof![plain, special.clone()], 0..4).prop_map(|pieces| pieces.concat());
    let piece = prop_oneof![
        3 => bare.prop_map(str::to_owned),
        1 => special.prop_map(|piece| format!("\\{piece}")),
        1 => inside.clone().prop_map(|text| format!("'{text}'")),
        1 => inside.prop_map(|text| format!("\"{text}\"")),
    ];
    let start = select(&["tool go ", "tool go ", "tool go ", "'tool' g\"o\" ", "tool go", "tool ", ""][..]);
    (start, vec(piece, 0..6)).prop_map(|(start, pieces)| start.to_owned() + &pieces.concat())
}

/// The shell can find only two programs, which note their arguments. Files, `$A` and `~` are there to be expanded.
#[test]
fn whatever_a_rule_allows_the_real_shell_runs_as_one_program_with_the_words_as_written() {
    let folder = tempfile::tempdir().unwrap();
    let [bin, work, log] = ["bin", "work", "log"].map(|name| folder.path().join(name));
    [&bin, &work].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    for name in ["tool", "other"] {
        fs::write(bin.join(name), format!("#!/bin/sh\nprintf '%s\\0' {name} \"$@\" >> \"$LOG\"\n")).unwrap();
        fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    fs::write(work.join("a"), "kept").unwrap();
    // On some systems /bin/sh is Bash, which expands more.
    let shells = ["/bin/sh", "/bin/bash"].into_iter().filter(|shell| fs::exists(shell).unwrap());
    let (list, allowed) = (AllowList::new(["run_command(tool go)"]).unwrap(), std::cell::Cell::new(0));

    let config = Config { cases: 3000, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(proptest::test_runner::contextualize_config(config)).run(&command_line(), |line| {
        if !approves(&list, "run_command", json!({"command": line})) {
            return Ok(());
        }
        allowed.set(allowed.get() + 1);
        for shell in shells.clone() {
            fs::write(&log, "").unwrap();
            let mut shell = Command::new(shell);
            shell.args(["-c", &line]).current_dir(&work).env_clear().env("PATH", &bin).env("LOG", &log);
            let output = shell.env("A", "expanded").env("HOME", folder.path()).output().unwrap();
            prop_assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
            let noted = fs::read_to_string(&log).unwrap();
            let words: Vec<_> = noted.split_terminator('\0').collect();
            prop_assert!(words.starts_with(&["tool", "go"]), "{words:?}");
            prop_assert_eq!(words, shlex::split(&line).unwrap());
            prop_assert!(fs::read_dir(&work).unwrap().count() == 1 && fs::read(work.join("a")).unwrap() == b"kept");
        }
        Ok(())
    });
    outcome.unwrap();
    println!("{} lines were allowed", allowed.get());
    assert!(allowed.get() > 500);
}
