//! What the first release offers, and so every later one must: its commands and flags, and the keys of its settings file.
//! The lines of the files in `format-1` are added to, and never changed.

use std::collections::BTreeSet;

use crate::desk::Desk;

#[cfg(unix)]
mod settings;

/// The items under a heading of the help, each on one line.
fn items(help: &str, heading: &str) -> Vec<String> {
    let is_within = |line: &&str| line.is_empty() || line.starts_with(' ');
    let mut items = Vec::<String>::new();
    for line in help.lines().skip_while(|line| *line != heading).skip(1).take_while(is_within) {
        match items.last_mut() {
            Some(item) if line.is_empty() || line.starts_with("        ") => item.push_str(line),
            _ => items.push(line.trim().to_owned()),
        }
    }
    items
}

/// A line for each of an item's spellings and possible values, with its variable.
fn lines(prefix: &str, item: &str) -> Vec<String> {
    let (usage, about) = item.split_once("  ").unwrap_or((item, ""));
    let noted = |label: &str| Some(about.split_once(label)?.1.split_once(']')?.0);
    let variable = noted("[env: ").map(|note| format!(" ${}", note.split('=').next().unwrap())).unwrap_or_default();
    let values = noted("[possible values: ").into_iter().flat_map(|values| values.split(", "));
    let spellings = usage.split(", ").map(|spelling| format!("{prefix} {spelling}{variable}"));
    spellings.chain(values.map(|value| format!("{prefix} {usage} = {value}"))).collect()
}

fn offered() -> BTreeSet<String> {
    let (desk, mut offered) = (Desk::new([]), BTreeSet::new());
    let mut commands = vec!["buffaly".to_owned()];
    while let Some(command) = commands.pop() {
        let help = desk.run(&command.split(' ').skip(1).chain(["-h"]).collect::<Vec<_>>()).ok();
        let names = items(&help, "Commands:").into_iter().map(|item| item.split(' ').next().unwrap().to_owned());
        commands.extend(names.filter(|name| name != "help").map(|name| format!("{command} {name}")));
        for (place, item) in items(&help, "Arguments:").iter().enumerate() {
            offered.extend(lines(&format!("{command} {}:", place + 1), item));
        }
        for item in [items(&help, "Options:"), items(&help, "Settings:")].concat() {
            offered.extend(lines(&command, &item).into_iter().filter(|_| !item.starts_with("-h, --help")));
        }
        offered.insert(command);
    }
    offered
}

#[test]
fn every_listed_command_and_flag_is_offered_and_every_offered_one_is_listed() {
    let listing = include_str!("format-1/command.txt").lines().filter(|line| !line.starts_with('#'));
    let (listed, offered) = (listing.map(str::to_owned).collect::<BTreeSet<_>>(), offered());
    let lacking = |one: &BTreeSet<String>, other| one.difference(other).cloned().collect::<Vec<_>>().join("\n");
    assert!(listed.is_subset(&offered), "scripts rely on these, which are gone:\n{}", lacking(&listed, &offered));
    assert!(offered.is_subset(&listed), "add these to format-1/command.txt:\n{}", lacking(&offered, &listed));
}
