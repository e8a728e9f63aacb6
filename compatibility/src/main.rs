//! Compares each library's public API with its listing in `compatibility/api`. Start it with `compatibility/check-api`.
//!
//! A listing freezes nothing. It makes every change of the API show in a diff, for review.

mod listing;

use std::{collections::BTreeSet, env, fs, path::Path, process::ExitCode};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (docs, is_recording) = match arguments.as_slice() {
        [docs] => (Path::new(docs), false),
        [docs, verb] if verb == "record" => (Path::new(docs), true),
        _ => return Err("usage: compatibility/check-api [record]".into()),
    };
    let mut status = ExitCode::SUCCESS;
    for package in libraries()? {
        let file = format!("compatibility/api/{package}.txt");
        let present = listing::of(&package, docs)?;
        if is_recording {
            fs::write(&file, present.iter().map(|line| format!("{line}\n")).collect::<String>())?;
            continue;
        }
        let listed = fs::read_to_string(&file).map_err(|cause| format!("cannot read {file}: {cause}"))?;
        let listed: BTreeSet<String> = listed.lines().map(str::to_owned).collect();
        for line in listed.symmetric_difference(&present) {
            println!("{package} {}: {line}", if present.contains(line) { "adds" } else { "removes" });
        }
        if listed != present {
            println!("If that is intended, run `compatibility/check-api record`.");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

/// The published crates that have a library.
fn libraries() -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for folder in fs::read_dir(".")? {
        let name = folder?.file_name().to_string_lossy().into_owned();
        if name.starts_with("buffaly-") && Path::new(&name).join("src/lib.rs").exists() {
            names.insert(name);
        }
    }
    Ok(names)
}
