//! Compares each library's public API with its listing in `compatibility/api`. Start it with `compatibility/check-api`.
//!
//! Each line of a listing is a fact that a program can rely on, so a line that no longer holds is a break.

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
        let released = fs::read_to_string(&file).map_err(|cause| format!("cannot read {file}: {cause}"))?;
        let released: BTreeSet<String> = released.lines().map(str::to_owned).collect();
        let present = listing::of(&package, docs)?;
        if !released.is_subset(&present) {
            released.difference(&present).for_each(|fact| println!("{package} breaks: {fact}"));
            status = ExitCode::FAILURE;
        } else if is_recording {
            fs::write(&file, present.iter().map(|fact| format!("{fact}\n")).collect::<String>())?;
        } else if present != released {
            present.difference(&released).for_each(|fact| println!("{package} adds: {fact}"));
            println!("To promise these for good, run `compatibility/check-api record`.");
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
