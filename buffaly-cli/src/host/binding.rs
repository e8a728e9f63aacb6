//! Tying a session to the folder, the model and the address that it was asked to work with.
//!
//! A later process follows a binding only to places that its own settings name, or that this user has named before, so
//! that whoever can write to a store can send neither a worker nor its key anywhere.

use std::path::Path;

use buffaly_core::Binding;

use super::providers::{self, provider_of};
use crate::{
    failure::{Failure, Result},
    paths,
    settings::{ProfileSettings, Settings, bound::Reach},
    store::Location,
    terminal::quoted,
};

const PROFILE: &str = "profile";
pub(crate) const FOLDER: &str = "folder";
pub(crate) const MODEL: &str = "model";
/// Present if a flag took the place of several profiles' workspaces.
const FOLDER_FOR: &str = "folder for";
/// The settings file that chose the model, or the addresses. Its later edits apply.
const MODEL_FROM: &str = "model from";
const ADDRESS_FROM: &str = "address from";
/// Followed by a provider's name.
const ADDRESS_OF: &str = "address of ";
const VENDORS: &str = "its vendor's";

/// Who chooses a binding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chooser {
    /// A command that names the session and runs it. What its flags give replaces what was bound.
    Runner,
    /// The same, but another process will run it, perhaps on another machine.
    Sender,
    /// A worker, which only adds what is missing.
    Worker,
}

pub(crate) fn is_complete(binding: &Binding) -> bool {
    [PROFILE, FOLDER, MODEL].iter().all(|fact| binding.get(fact).is_some())
}

pub(crate) fn only(binding: &Binding, is_kept: impl Fn(&str) -> bool) -> Binding {
    binding.iter().filter(|(name, _)| is_kept(name)).fold(Binding::new(), |kept, (name, value)| kept.with(name, value))
}

fn file_of(settings: &Settings) -> String {
    settings.project.folder.join(settings.file.file_name().unwrap_or_default()).display().to_string()
}

/// The binding with its paths as they are since the project was renamed.
pub(crate) fn after_moves(settings: &Settings, binding: &Binding) -> Binding {
    let moved = |fact| Some((fact, settings.project.moved(binding.get(fact)?)?));
    let paths = [FOLDER, MODEL_FROM, ADDRESS_FROM].into_iter().filter_map(moved);
    paths.fold(binding.clone(), |binding, (fact, path)| binding.with(fact, path))
}

/// A session's binding from now on. `fallback` is the model if neither it nor the settings have one, and `selected`
/// is the session's own.
pub(crate) fn choose(
    settings: &Settings,
    profile: &ProfileSettings,
    old: &Binding,
    chooser: Chooser,
    (fallback, selected): (Option<&str>, Option<&str>),
) -> Result<Binding> {
    let (mut new, file, is_direct) = (old.clone(), file_of(settings), chooser != Chooser::Worker);
    let is_local =
        chooser != Chooser::Sender || matches!(settings.store, Location::Sqlite(_)) && settings.pool.is_none();
    if is_direct && settings.is_workspace_given()
        || old.get(FOLDER).is_none() && (is_local || settings.names_workspace(&profile.name))
    {
        let real = paths::real(&profile.workspace);
        let folder = real
            .to_str()
            .ok_or_else(|| Failure::Usage(format!("the name of the workspace {} is not UTF-8", real.display())))?;
        settings.project.learn(folder);
        new = only(&new, |fact| fact != FOLDER_FOR).with(FOLDER, folder);
        if settings.is_workspace_given() && settings.has_profiles_with_workspaces() {
            new = new.with(FOLDER_FOR, "every profile");
        }
    }
    let is_given = settings.given.model.is_some();
    if (old.get(MODEL).is_none() || is_direct && (is_given || old.get(MODEL_FROM) == Some(&file)))
        && let Some(model) = profile.model.as_deref().or(fallback.filter(|_| old.get(MODEL).is_none()))
    {
        new = only(&new, |fact| fact != MODEL_FROM).with(MODEL, model);
        new = if is_given { new } else { new.with(MODEL_FROM, &file) };
    }
    let models: Vec<_> = new.get(MODEL).into_iter().chain(selected).map(str::to_owned).collect();
    new = only(&new, |fact| {
        fact.strip_prefix(ADDRESS_OF).is_none_or(|name| models.iter().any(|model| provider_of(model) == name))
    });
    for model in &models {
        let (fact, server) = (
            format!("{ADDRESS_OF}{}", provider_of(model)),
            providers::Reached::of(settings, selected.or(new.get(MODEL)), provider_of(model))?,
        );
        let follows_file = old.get(ADDRESS_FROM) == Some(&file) && server.is_set;
        if old.get(&fact).is_none() || is_direct && (server.is_given || follows_file) {
            server
                .address
                .iter()
                .flat_map(|address| server.pairings(address))
                .for_each(|pairing| settings.project.learn(&pairing));
            new = only(&new, |fact| fact != ADDRESS_FROM)
                .with(fact, server.address.as_deref().map_or(VENDORS.into(), without_credentials));
            new = if server.is_set && !server.is_given { new.with(ADDRESS_FROM, &file) } else { new };
        }
    }
    Ok(if new.is_empty() { new } else { new.with(PROFILE, &profile.name) })
}

/// The settings that a binding's sessions run with, or why this process cannot run them.
pub(crate) fn honour(settings: &Settings, binding: &Binding) -> Result<Settings> {
    let binding = &after_moves(settings, binding);
    let Some(name) = binding.get(PROFILE) else { return Ok(settings.clone()) };
    let (file, refuse) = (file_of(settings), |reason: String| Err(Failure::Failed(reason)));
    let Some(profile) = settings.profiles.iter().find(|profile| profile.name == name) else {
        return refuse(format!("it needs the profile {name:?}"));
    };
    match binding.get(FOLDER) {
        Some(folder) if paths::real(&profile.workspace) == Path::new(folder) => {}
        Some(folder) if !Path::new(folder).is_dir() => {
            return refuse(format!("it works in {folder}, which is no folder here"));
        }
        Some(folder) if !settings.project.knows(folder) => {
            return refuse(format!(
                "it works in {folder}, which you have never named; add --workspace {}",
                quoted(folder)
            ));
        }
        _ => {}
    }
    let reach = |is_every| if is_every { Reach::Every } else { Reach::Rest };
    let folder = binding.get(FOLDER).map(|folder| (Path::new(folder), reach(binding.get(FOLDER_FOR).is_some())));
    let model = binding.get(MODEL).map(|model| (model, reach(binding.get(MODEL_FROM) != Some(&file))));
    let mut bound = settings.for_team(name, folder, model)?;
    for (provider, address) in binding.iter().filter_map(|(fact, value)| Some((fact.strip_prefix(ADDRESS_OF)?, value)))
    {
        let model = format!("{provider}:");
        let is_bound = |server: &providers::Reached| {
            server.address.as_deref().map_or(VENDORS.into(), without_credentials) == address
        };
        let given =
            providers::Reached::of(&settings.for_team(name, None, Some((&model, Reach::Every)))?, None, provider)?;
        let written = providers::Reached::of(&bound.without_given_address(), Some(&model), provider)?;
        let address = if given.is_given && is_bound(&given) {
            given.address
        } else if is_bound(&written) || binding.get(ADDRESS_FROM) == Some(&file) && written.is_set {
            written.address.filter(|_| written.is_set)
        } else if address != VENDORS
            && written.pairings(address).next().is_some_and(|pairing| settings.project.knows(&pairing))
        {
            Some(address.to_owned())
        } else if address == VENDORS {
            return refuse(format!(
                "its model is at the vendor of {provider}, and this process has another address for that"
            ));
        } else {
            return refuse(format!(
                "its model is at {address}, where you have not sent this key before; add --base-url {}",
                quoted(address)
            ));
        };
        bound.bound_addresses.insert(provider.to_owned(), address);
    }
    Ok(bound)
}

/// Where a binding's work goes, for a person.
pub(crate) fn describe(binding: &Binding) -> String {
    let model = binding.get(MODEL).map(|model| {
        let address = binding.get(&format!("{ADDRESS_OF}{}", provider_of(model))).filter(|address| *address != VENDORS);
        format!("with {model}{}", address.map(|address| format!(" at {address}")).unwrap_or_default())
    });
    binding.get(FOLDER).map(|folder| format!("in {folder}")).into_iter().chain(model).collect::<Vec<_>>().join(", ")
}

fn without_credentials(address: &str) -> String {
    let address = address.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + 3));
    let login = rest.split('/').next().and_then(|server| server.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}{}", &rest[login..])
}
