//! From a profile's settings to the profile.

use std::{collections::BTreeMap, sync::Arc};

use buffaly_actions::{FIND_ACTIONS, RUN_ACTION};
use buffaly_core::{
    Profile, Rules,
    compaction::{Digest, Handoff},
    context::ContextSource,
    tool::Tool,
};
use buffaly_providers::compaction::{CodexApi, ResponsesApi};
use buffaly_tools::{AllowList, Sandbox, Workspace};

use super::{
    companions,
    kit::Kit,
    mcp::Chosen,
    providers::{self, Providers},
};
use crate::{
    failure::{Failure, Result},
    settings::{Method, ProfileSettings, Settings},
};

const INSTRUCTIONS: &str = include_str!("instructions.md");

/// A profile with its models, and with nothing to act with.
pub(super) fn talker(wanted: &ProfileSettings, model: &str, providers: &Providers) -> Result<Profile> {
    let mut handoff = Handoff::new();
    if let Some(summary_model) = &wanted.summary_model {
        handoff = wanted
            .context_tokens
            .into_iter()
            .fold(handoff.model(providers.check(summary_model)?), Handoff::context_tokens);
    }
    let profile = Profile::new(&wanted.name).model(providers.check(model)?).options(wanted.options.clone());
    let profile = profile.cache_lifetime(wanted.cache_lifetime);
    let mut profile = match (wanted.compaction, providers.responses(model)?) {
        (Method::Digest, _) => profile.compactor(Digest::new()),
        (Method::ResponsesApi, Some(provider)) => profile.compactor(ResponsesApi::new(provider).fallback(handoff)),
        (Method::CodexApi, Some(provider)) => profile.compactor(CodexApi::new(provider).fallback(handoff)),
        _ => profile.compactor(handoff),
    }
    .limits(wanted.limits.clone())
    .budget(wanted.budget);
    for fallback in &wanted.fallback {
        profile = profile.fallback(providers.check(fallback)?);
    }
    let instructions = wanted.instructions.as_deref().unwrap_or_default();
    Ok(wanted
        .context_tokens
        .into_iter()
        .fold(profile.instructions(instructions).builtins(&[]), Profile::context_tokens))
}

/// Gives a profile its companions.
pub(super) fn accompany(profile: Profile, wanted: &ProfileSettings, settings: &Settings) -> Result<Profile> {
    let all = companions::all(settings, super::discovery::shared(settings)?);
    wanted.with.iter().try_fold(profile, |profile, name| Ok(profile.companion(companions::among(&all, name)?)))
}

/// A profile's workspace, with the files of the settings protected.
pub(super) fn workspace(wanted: &ProfileSettings, settings: &Settings) -> Result<Workspace> {
    let ours = [settings.file.clone(), settings.project.home.clone()].into_iter().chain(settings.mcp_file.clone());
    let workspace = Workspace::open(&wanted.workspace).map_err(Failure::usage)?;
    let skills = settings.skills.iter().map(|folder| crate::paths::real(folder));
    Ok(skills.fold(ours.fold(workspace, Workspace::protect), Workspace::ask_before_changing))
}

/// Gives a profile its tools, and what looks at their work.
pub(super) fn equip(profile: Profile, wanted: &ProfileSettings, settings: &Settings, kit: &Kit) -> Result<Profile> {
    let workspace = workspace(wanted, settings)?;
    let hidden =
        providers::key_variables(settings).chain(settings.secrets.iter().chain(&kit.hidden).map(String::as_str));
    let workspace = hidden.fold(workspace, Workspace::hide_variable);
    let workspace = wanted.commands.secrets.iter().fold(workspace, Workspace::grant_secret);
    // A skill may tell the model to run its scripts.
    let with_skills =
        |sandbox| settings.skills.iter().filter(|folder| folder.is_dir()).try_fold(sandbox, Sandbox::readable);
    let sandbox = wanted.commands.sandbox()?.map(with_skills).transpose().map_err(Failure::usage)?;
    let workspace = sandbox.into_iter().fold(workspace, Workspace::sandbox);
    let report = settings.search.grants.contains_key(&wanted.name).then(|| kit.semdb.activity_tool());
    let (memory, discovery) = (super::memory::memory(settings), super::discovery::shared(settings)?);
    // Most turns need none of these.
    let occasional: Vec<_> =
        [kit.logs.tool(), workspace.apply_patch()].into_iter().chain(kit.semdb.tools()).chain(memory.tools()).collect();
    let own = workspace.tools().into_iter().chain(occasional.clone()).chain(report);
    let own = own.map(|tool| Arc::new(tool) as Arc<dyn Tool>).chain(discovery.tools());
    let served = kit.served.iter().cloned().map(|tool| Arc::new(tool) as Arc<dyn Tool>);
    let mut tools: BTreeMap<_, _> = own.chain(served).map(|tool| (tool.spec().definition.name, tool)).collect();
    let allowed = AllowList::new(&wanted.allow).map_err(Failure::usage)?;
    for (setting, names) in
        [("allow", &allowed.tools().map(str::to_owned).collect()), ("tools", &wanted.tools.clone().unwrap_or_default())]
    {
        if let Some(name) = names.iter().find(|name| !tools.contains_key(*name) && !kit.may_serve(name)) {
            let known = tools.into_keys().collect::<Vec<_>>().join(", ");
            return Err(Failure::Usage(format!("`{setting}` names {name:?}, but the tools are: {known}")));
        }
    }
    let mut unlisted = unlisted(wanted, kit, &tools)?;
    let background = workspace.background_tools().map(|tool| tool.spec().definition.name);
    if wanted.tools.is_none() {
        unlisted.extend(background);
        unlisted.extend(occasional.iter().map(|tool| tool.spec().definition.name));
    }
    let is_chosen = |name: &String| wanted.tools.as_ref().is_none_or(|chosen| chosen.contains(name));
    let is_finder = |name: &str| [FIND_ACTIONS, RUN_ACTION].contains(&name);
    let needs_finders = unlisted.iter().any(is_chosen);
    tools.retain(|name, _| is_chosen(name) || needs_finders && is_finder(name));
    // The servers' tools were here only to check the settings. They come anew with each turn.
    kit.served.iter().for_each(|tool| _ = tools.remove(tool.spec().name()));
    let profile =
        kit.mcp.iter().flatten().fold(profile, |profile, server| profile.tool_source(Chosen::new(server, wanted)));
    // Code looks only where the agent may look itself.
    let sources: [(_, Arc<dyn ContextSource>); 4] = [
        ("read_file", Arc::new(workspace.clone())),
        ("search_history", Arc::new(kit.semdb.clone())),
        ("find_memory", Arc::new(memory.clone())),
        (RUN_ACTION, Arc::new(discovery)),
    ];
    let sources = sources.into_iter().filter(|(tool, _)| tools.contains_key(*tool));
    let profile = sources.fold(profile, |profile, (_, source)| profile.context_source(source));
    let (unlisted, tools): (BTreeMap<_, _>, BTreeMap<_, _>) =
        tools.into_iter().partition(|(name, _)| unlisted.contains(name) && !is_finder(name));
    let profile = wanted.specialists.iter().fold(profile, |profile, (name, purpose)| profile.specialist(name, purpose));
    let profile = if wanted.web_search { profile.web_search() } else { profile };
    // A patch does what these two do, so an agent that is free to use both must not be stopped for using it.
    let may_edit = ["write_file", "edit_file"].iter().all(|name| wanted.allow.iter().any(|allowed| allowed == name));
    let rules = if may_edit { Rules::new().approve("apply_patch") } else { Rules::new() };
    Ok(profile
        .instructions(wanted.instructions.as_deref().unwrap_or(INSTRUCTIONS))
        .builtins(&wanted.builtins)
        .tools(tools.into_values())
        .discoverable(unlisted.into_values())
        .inspector(workspace)
        .inspector(kit.logs.clone())
        .policy(rules)
        .policy(allowed))
}

/// The tools that `discoverable` names, by themselves or by their MCP server.
fn unlisted(wanted: &ProfileSettings, kit: &Kit, tools: &BTreeMap<String, Arc<dyn Tool>>) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for name in &wanted.discoverable {
        match kit.mcp.iter().flatten().find(|server| server.name() == name) {
            Some(server) => names.extend(tools.keys().filter(|tool| server.may_have(tool)).cloned()),
            None if tools.contains_key(name) || kit.may_serve(name) => names.push(name.clone()),
            None => {
                return Err(Failure::Usage(format!("`discoverable` names {name:?}, which is no tool or MCP server")));
            }
        }
    }
    Ok(names)
}
