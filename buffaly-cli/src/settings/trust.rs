//! Which settings of a folder's own `buffaly.toml` need the user's trust.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::{args::Flags, paths, project};

/// The keys that only shape the agent. Any other key needs trust, so that a new one is safe by default.
const HARMLESS: &[&str] = &[
    "answer-timeout-seconds",
    "approval-timeout-seconds",
    "budget",
    "builtins",
    "cache-lifetime",
    "compaction",
    "companion-reasoning",
    "concurrency",
    "context-tokens",
    "discoverable",
    "instructions",
    "lease-seconds",
    "max-children",
    "max-depth",
    "max-guidance",
    "max-hops",
    "max-outage-seconds",
    "max-output-tokens",
    "max-rounds",
    "max-sleep-seconds",
    "profile",
    "reasoning",
    "search",
    "secrets",
    "specialists",
    "temperature",
    "tools",
    "with",
];
pub(super) const USUAL_SKILLS: &str = ".agents/skills";

/// One setting that the folder must not choose by itself.
#[derive(Clone, Debug)]
pub(crate) struct Demand {
    /// As the file has it, with any file that it names.
    pub(crate) setting: String,
    pub(crate) effect: &'static str,
    /// Whether a flag or a variable takes its place.
    pub(crate) is_overridden: bool,
}

pub(super) fn demands(text: &str, folder: &Path, flags: &Flags) -> Vec<Demand> {
    let mut top: Table = text.parse().unwrap_or_default();
    if folder.join(USUAL_SKILLS).is_dir() {
        top.entry("skills").or_insert(USUAL_SKILLS.into());
    }
    let profiles = top.remove("profiles").and_then(|profiles| profiles.try_into::<Table>().ok()).unwrap_or_default();
    let profiles = profiles.iter().filter_map(|(name, own)| Some((format!("profiles.{name}."), own.as_table()?)));
    let tables = [(String::new(), &top)].into_iter().chain(profiles);
    let of = |(prefix, table): (String, &Table)| {
        table.iter().filter_map(|(key, value)| demand(&prefix, key, value, folder, flags)).collect::<Vec<_>>()
    };
    tables.flat_map(of).collect()
}

fn demand(prefix: &str, key: &str, value: &Value, folder: &Path, flags: &Flags) -> Option<Demand> {
    let mut setting = format!("{prefix}{key} = {value}");
    let real = |path: &str| paths::resolve(folder, path).map_or_else(|_| path.into(), |path| paths::real(&path));
    let (effect, is_overridden) = match key {
        _ if HARMLESS.contains(&key) => return None,
        "workspace" | "skills" => {
            let named =
                value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str);
            // One string of skills is a list, and a workspace's name may have a comma.
            let named = named.flat_map(|text| text.split(',').map(str::trim).chain([text]));
            let reached = named.map(real).flat_map(|path| if key == "skills" { with_skills(path) } else { vec![path] });
            let mut outside: Vec<_> = reached.filter(|path| !path.starts_with(paths::real(folder))).collect();
            outside.dedup();
            outside.first()?;
            setting += &format!(", which leads to {outside:?}");
            (
                "reaches outside this folder",
                if key == "skills" { flags.skills.is_some() } else { flags.workspace.is_some() },
            )
        }
        "models" if value.as_table()?.values().all(|facts| facts.get("prices").is_none()) => return None,
        "models" => ("sets the prices that your budgets count by", false),
        "mcp" => ("starts programs, or calls servers with your variables", false),
        "mcp-config" => {
            let file = real(value.as_str()?);
            let text = file.is_file().then(|| std::fs::read(&file).ok()).flatten().unwrap_or_default();
            setting += &format!(
                ", which holds {}",
                crate::input::decode(text.clone()).unwrap_or_else(|_| project::digest(text)).trim()
            );
            ("starts programs, or calls servers with your variables", flags.mcp_config.is_some())
        }
        "web-search" if value.as_bool() == Some(false) => return None,
        "web-search" => ("lets the model send what it has read to a search engine, at your cost", false),
        "allow" => ("runs these tools without asking you", flags.allow.is_some()),
        "sandbox" if value.as_str() == Some("off") && prefix.is_empty() => return None,
        "sandbox" => ("chooses whether commands are confined and run unasked", flags.sandbox.is_some()),
        "sandbox-read" | "sandbox-write" => {
            let folders: Vec<_> = value.as_array()?.iter().filter_map(Value::as_str).map(real).collect();
            setting += &format!(", which leads to {folders:?}");
            ("opens the sandbox to these folders", false)
        }
        "sandbox-connect" => ("lets confined commands connect to other programs", false),
        "command-secrets" => ("gives commands these variables", false),
        "store" => ("chooses where sessions are kept", flags.store.is_some()),
        "index" | "tenant" | "pool" => ("chooses where sessions are kept", false),
        "history-prefix" => ("lets the agent read other sessions", false),
        "model" => ("chooses who is sent your history", flags.model.is_some()),
        _ => ("chooses where your keys or your history go", false),
    };
    Some(Demand { setting, effect, is_overridden })
}

/// A folder of skills, and where each skill's folder and `SKILL.md` really are.
fn with_skills(folder: PathBuf) -> Vec<PathBuf> {
    let skills = std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let skills = skills.map(|skill| [skill.join("SKILL.md"), skill]).filter(|[file, _]| file.exists());
    let mut places: Vec<_> = skills.flatten().map(|path| paths::real(&path)).collect();
    places.retain(|place| !place.starts_with(&folder));
    places.sort();
    places.insert(0, folder);
    places
}

/// Drops what an untrusted file says in the place of a flag. A session's own folder and model can replace those flags,
/// and the file's values would then apply again.
pub(super) fn drop_overridden(table: &mut super::Table, flags: &Flags) {
    table.model.take_if(|_| flags.model.is_some());
    table.workspace.take_if(|_| flags.workspace.is_some());
    table.profiles.values_mut().for_each(|profile| drop_overridden(profile, flags));
}

/// What trust is given to.
pub(crate) fn digest(demands: &[Demand]) -> String {
    project::digest(format!("{:?}", demands.iter().map(|demand| &demand.setting).collect::<Vec<_>>()))
}
