//! What kind of agent a session is.

use std::sync::Arc;

use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::compaction::{Compactor, Handoff};
use super::companion::{Companion, Declared};
use super::context::ContextSource;
use super::tool::{Absence, Tool, ToolSource, ToolSpec};
use super::{Builtin, Hook, Inspector, Policy};
use crate::base::{Error, Limits, Result, Timestamp, UtcOffset, check_name};
use crate::model::{CacheLifetime, RequestOptions, ToolDefinition, split_model};
use crate::record::Budget;

/// A kind of agent: its instructions, model, tools and limits.
///
/// A session stores only its profile's name, so a deployment can change the rest. A new model,
/// instructions or tool list takes effect at the session's next turn, in a new epoch. Policy, hooks,
/// options, limits and the tools' code take effect at once. A worker runs only the sessions whose
/// profile it has. [`customize`](crate::RuntimeBuilder::customize) adapts it to each tenant while the runtime runs.
#[derive(Clone, derive_more::Debug)]
#[debug("Profile {{ name: {:?}, model: {:?}, .. }}", self.name, self.model)]
pub struct Profile {
    pub(crate) name: Arc<str>,
    pub(crate) model: String,
    pub(crate) fallbacks: Vec<String>,
    pub(crate) compactor: Arc<dyn Compactor>,
    pub(crate) inspectors: Vec<Arc<dyn Inspector>>,
    pub(crate) context_sources: Vec<Arc<dyn ContextSource>>,
    pub(crate) times: Times,
    pub(crate) instructions: Arc<str>,
    pub(crate) tools: Vec<Offered>,
    pub(crate) tool_sources: Vec<Arc<dyn ToolSource>>,
    /// What its sources lacked when they were asked.
    pub(crate) absences: Vec<Absence>,
    /// The [definitions](Self::definitions) of a prepared profile, which all its sessions share.
    pub(crate) listed: Arc<Vec<ToolDefinition>>,
    pub(crate) left_out: Vec<Builtin>,
    /// The names that were given to [`without_tool`](Self::without_tool), and that it did not have.
    pub(crate) not_found: Vec<String>,
    pub(crate) options: RequestOptions,
    pub(crate) web_search: bool,
    pub(crate) context_tokens: Option<u32>,
    pub(crate) cache_lifetime: CacheLifetime,
    pub(crate) limits: Limits,
    pub(crate) policies: Vec<Arc<dyn Policy>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) hidden: bool,
    pub(crate) budget: Budget,
    /// Its own, and in a team those of the profiles above it. Each has a limit.
    pub(crate) tenant_budgets: Vec<Budget>,
    /// The name of each one's profile, and what it is for.
    pub(crate) specialists: Vec<(String, String)>,
    pub(crate) companions: Vec<Declared>,
    /// The companion whose profile this is.
    pub(crate) role: Option<Declared>,
}

/// The zone in which each message carries its time.
#[derive(Clone)]
pub(crate) enum Times {
    System,
    Zone(String),
    Omitted,
}

/// A tool with what it declared.
#[derive(Clone)]
pub(crate) struct Offered {
    pub(crate) spec: Arc<ToolSpec>,
    pub(crate) tool: Arc<dyn Tool>,
    pub(crate) is_builtin: bool,
    /// Whether requests tell the model of it.
    pub(crate) is_listed: bool,
}

impl Offered {
    pub(crate) fn new(tool: Arc<dyn Tool>) -> Self {
        Self { spec: Arc::new(tool.spec()), tool, is_builtin: false, is_listed: true }
    }
}

impl Profile {
    /// A profile with this name, of at most 128 bytes and without `@` or `/`. It needs a [model](Self::model).
    pub fn new(name: impl AsRef<str>) -> Self {
        Self {
            name: name.as_ref().into(),
            model: String::new(),
            fallbacks: Vec::new(),
            compactor: Arc::new(Handoff::new()),
            inspectors: Vec::new(),
            context_sources: Vec::new(),
            times: Times::System,
            instructions: "".into(),
            tools: Vec::new(),
            tool_sources: Vec::new(),
            absences: Vec::new(),
            listed: Arc::default(),
            left_out: Vec::new(),
            not_found: Vec::new(),
            options: RequestOptions::default(),
            web_search: false,
            context_tokens: None,
            cache_lifetime: CacheLifetime::default(),
            limits: Limits::default(),
            policies: Vec::new(),
            hooks: Vec::new(),
            hidden: false,
            budget: Budget::new(),
            tenant_budgets: Vec::new(),
            specialists: Vec::new(),
            companions: Vec::new(),
            role: None,
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sets the model, as `provider:name`.
    #[must_use]
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = model.into();
        self
    }

    /// Adds a model that takes over, for the rest of a turn, when those before it are down or
    /// rate-limited.
    #[must_use]
    pub fn fallback(mut self, model: impl Into<String>) -> Self {
        let model = model.into();
        if !self.fallbacks.contains(&model) {
            self.fallbacks.push(model);
        }
        self
    }

    /// Sets how summaries are written, in place of [`Handoff`] on the session's own model.
    #[must_use]
    pub fn compactor(mut self, compactor: impl Compactor) -> Self {
        self.compactor = Arc::new(compactor);
        self
    }

    /// Adds a source of evidence for recovery and for tasks.
    #[must_use]
    pub fn inspector(mut self, inspector: impl Inspector) -> Self {
        self.inspectors.push(Arc::new(inspector));
        self
    }

    /// Adds a source of what comes with each message, such as recalled history or a workspace's rules.
    #[must_use]
    pub fn context_source(mut self, source: impl ContextSource) -> Self {
        self.context_sources.push(Arc::new(source));
        self
    }

    /// Sets the zone in which each message carries its time, such as `Europe/Lisbon`, in place of the system's.
    #[must_use]
    pub fn time_zone(mut self, zone: impl Into<String>) -> Self {
        self.times = Times::Zone(zone.into());
        self
    }

    /// Sends messages without their time, so that the same conversation always gives the same requests.
    #[must_use]
    pub fn without_times(mut self) -> Self {
        self.times = Times::Omitted;
        self
    }

    /// Sets the system text. That of the [built-in groups](Builtin) follows it.
    #[must_use]
    pub fn instructions(mut self, instructions: impl AsRef<str>) -> Self {
        self.instructions = instructions.as_ref().into();
        self
    }

    /// Adds a paragraph to the system text.
    #[must_use]
    pub fn more_instructions(self, more: impl AsRef<str>) -> Self {
        let whole = format!("{}\n\n{}", self.instructions.trim_end(), more.as_ref().trim());
        self.instructions(whole.trim_matches('\n'))
    }

    /// Adds a tool.
    #[must_use]
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Offered::new(Arc::new(tool)));
        self
    }

    /// Adds several tools.
    #[must_use]
    pub fn tools(self, tools: impl IntoIterator<Item = impl Tool>) -> Self {
        tools.into_iter().fold(self, Self::tool)
    }

    /// Adds tools that no request lists, so that they cost no tokens. The model finds one with `find_actions`, or is
    /// offered it with a message that has one of its [cues](ToolSpec::cues), and calls it by name or with `run_action`.
    #[must_use]
    pub fn discoverable(mut self, tools: impl IntoIterator<Item = impl Tool>) -> Self {
        let listed = self.tools.len();
        self = self.tools(tools);
        self.tools[listed..].iter_mut().for_each(|offered| offered.is_listed = false);
        self
    }

    /// Adds a source of tools, which is asked before each turn.
    #[must_use]
    pub fn tool_source(mut self, source: impl ToolSource) -> Self {
        self.tool_sources.push(Arc::new(source));
        self
    }

    /// Takes out a tool that was added, or that a source gives. That source or some profile of the runtime must have
    /// one of this name, so that a misspelling cannot leave the tool in use.
    #[must_use]
    pub fn without_tool(mut self, name: impl AsRef<str>) -> Self {
        let name = name.as_ref();
        if self.offered(name).is_none() {
            self.not_found.push(name.to_owned());
        }
        self.tools.retain(|offered| offered.spec.name() != name);
        self
    }

    /// Leaves out a group of built-in tools.
    #[must_use]
    pub fn without(mut self, group: Builtin) -> Self {
        self.left_out.push(group);
        self
    }

    /// Leaves out every built-in group but these.
    #[must_use]
    pub fn builtins(mut self, groups: &[Builtin]) -> Self {
        self.left_out = Builtin::ALL.iter().filter(|group| !groups.contains(group)).copied().collect();
        self
    }

    /// Sets the options of every model request.
    #[must_use]
    pub fn options(mut self, options: RequestOptions) -> Self {
        self.options = options;
        self
    }

    /// Sets how long servers keep its prompts in their caches, where that can be chosen. An hour costs more to write,
    /// and pays for sessions that often wait over five minutes for a person, a child or a time.
    #[must_use]
    pub fn cache_lifetime(mut self, lifetime: CacheLifetime) -> Self {
        self.cache_lifetime = lifetime;
        self
    }

    /// States the model's window, in tokens.
    #[must_use]
    pub fn context_tokens(mut self, tokens: u32) -> Self {
        self.context_tokens = Some(tokens);
        self
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Adds a policy, beside the runtime's.
    #[must_use]
    pub fn policy(mut self, policy: impl Policy) -> Self {
        self.policies.push(Arc::new(policy));
        self
    }

    /// Adds a hook, inside the runtime's.
    #[must_use]
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Marks the sessions that it creates as [hidden](crate::SessionInfo::hidden).
    #[must_use]
    pub fn hidden(mut self) -> Self {
        self.hidden = true;
        self
    }

    /// Limits what each of its sessions spends, with its team. A session's
    /// [own budget](crate::Session::set_budget) replaces this.
    #[must_use]
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budget = budget;
        self
    }

    /// Lets its sessions and their teams go on only while their whole tenant is within this budget, whatever spent it.
    #[must_use]
    pub fn tenant_budget(mut self, budget: Budget) -> Self {
        self.tenant_budgets = Vec::from_iter(Some(budget).filter(|budget| !budget.is_unlimited()));
        self
    }

    /// Lets its sessions keep permanent children of another profile, through the tool `ask_specialist`.
    /// The model reads `purpose`. That profile may have tools that this one lacks, and this one's policies judge its
    /// calls too.
    #[must_use]
    pub fn specialist(mut self, profile: impl Into<String>, purpose: impl Into<String>) -> Self {
        self.specialists.push((profile.into(), purpose.into()));
        self
    }

    /// Gives each of its sessions a companion or a critic, from the session's next turn on. Bounded children have none.
    #[must_use]
    pub fn companion(mut self, companion: impl Companion) -> Self {
        self.companions.push(Declared::new(companion));
        self
    }

    pub(crate) fn has_specialist(&self, profile: &str) -> bool {
        self.specialists.iter().any(|(name, _)| name == profile)
    }

    /// Tells a model how to make a call, whether or not its requests list the tool.
    pub(crate) fn how_to_call(&self, tool: &str, arguments: &str) -> String {
        if self.offered(tool).is_some_and(|offered| !offered.is_listed) {
            format!(r#"call {} with {{"name": "{tool}", "arguments": {arguments}}}"#, crate::record::RUN_ACTION)
        } else {
            format!("call {tool} with {arguments}")
        }
    }

    pub(crate) fn offered(&self, name: &str) -> Option<&Offered> {
        self.tools.iter().find(|offered| offered.spec.name() == name)
    }

    /// Why a tool that it lacks is missing, if one of its sources has said.
    pub(crate) fn absence(&self, name: &str) -> Option<&str> {
        self.absences.iter().find(|absence| name.starts_with(&absence.prefix)).map(|absence| absence.reason.as_str())
    }

    /// What an entry records so that its time can be shown, unless times are left out.
    pub(crate) fn utc_offset(&self, at: Timestamp) -> Option<UtcOffset> {
        Some(UtcOffset::of(&self.zone().ok()??, at))
    }

    fn zone(&self) -> Result<Option<TimeZone>> {
        let unknown = |name| Error::invalid(format!("there is no time zone {name:?}; write one such as Europe/Lisbon"));
        Ok(match &self.times {
            Times::System => Some(TimeZone::system()),
            Times::Zone(name) => Some(TimeZoneDatabase::bundled().get(name).map_err(|_| unknown(name))?),
            Times::Omitted => None,
        })
    }

    /// Lets the model search the web on its vendor's side, where no policy or approval sees a query. Its replies then
    /// have [citations](crate::model::Citation). A fallback or a selected model of another provider does not search.
    #[must_use]
    pub fn web_search(mut self) -> Self {
        self.web_search = true;
        self
    }

    pub(crate) fn has(&self, group: Builtin) -> bool {
        !self.left_out.contains(&group)
    }

    /// Adds its vendor fields, where they are lacking, to a request that is made on its behalf to its provider.
    pub(crate) fn lend_extra(&self, model: &str, options: &mut RequestOptions) {
        let provider = |model| split_model(model).ok().map(|(provider, _)| provider);
        if provider(model) == provider(&self.model) {
            for (field, value) in &self.options.extra {
                options.extra.entry(field).or_insert_with(|| value.clone());
            }
        }
    }

    /// Those that requests list.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = &ToolDefinition> {
        self.tools.iter().filter(|offered| offered.is_listed).map(|offered| &offered.spec.definition)
    }

    /// Brings the shared list in line with the tools.
    pub(crate) fn relist(&mut self) {
        if !self.listed.iter().eq(self.definitions()) {
            self.listed = Arc::new(self.definitions().cloned().collect());
        }
    }

    pub(crate) fn specs(&self) -> Vec<Arc<ToolSpec>> {
        self.tools.iter().map(|offered| Arc::clone(&offered.spec)).collect()
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_profile_name(&self.name)?;
        split_model(&self.model)?;
        self.options.check()?;
        self.limits.check()?;
        self.zone()?;
        if self.context_tokens == Some(0) {
            return Err(Error::invalid("its window is 0 tokens"));
        }
        ToolDefinition::check_all(self.tools.iter().map(|offered| &offered.spec.definition))
    }
}

pub(crate) fn check_profile_name(name: &str) -> Result<()> {
    if name.contains(['@', '/']) {
        return Err(Error::invalid(format!(
            "the profile name {name:?} contains @ or /, which mark pools and companions"
        )));
    }
    check_name("profile name", name, 128)
}
