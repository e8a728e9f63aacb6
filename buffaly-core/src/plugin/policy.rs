//! Which calls may run: policies, and people's decisions.

use std::collections::HashMap;

use async_trait::async_trait;

use super::tool::ToolCall;

/// Decides whether a call runs. [`Rules`] decides by the tool's name, and a closure from
/// `&ToolCall` to [`Ruling`] is a policy too.
///
/// # Contract
///
/// - Every policy of the runtime and of the profile is asked just before a call starts, and the
///   strictest ruling holds. If all allow it, the call runs unless its tool
///   [needs approval](crate::tool::ToolSpec::needs_approval).
/// - They are asked again after an approval, which answers [`Ruling::Ask`] but not [`Ruling::Deny`].
/// - A child's call is also judged as if each session above it had made it: by that one's policies,
///   with its key and profile in the [scope](crate::Scope). So a policy may be asked several times about
///   one call. The same holds for a companion's tools that its source has too.
/// - A policy that panics, or takes over a minute, denies the call.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Policy: Send + Sync + 'static {
    /// Judges one call.
    async fn check(&self, call: &ToolCall) -> Ruling;
}

#[async_trait]
impl<F: Fn(&ToolCall) -> Ruling + Send + Sync + 'static> Policy for F {
    async fn check(&self, call: &ToolCall) -> Ruling {
        self(call)
    }
}

/// A policy's judgement of a call. `Deny` is the strictest, then `Ask`. Else one `Approve` is enough.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ruling {
    /// No objection. If its tool needs approval, it still waits for that.
    Allow,
    /// It runs without a person, even if its tool needs approval.
    Approve,
    /// It parks until a person decides. The person reads the reason.
    Ask(String),
    /// It does not run. The model reads the reason.
    Deny(String),
}

impl Ruling {
    /// The stricter ruling, or this one if they are equally strict.
    pub(crate) fn stricter(self, other: Self) -> Self {
        if other.strictness() > self.strictness() { other } else { self }
    }

    fn strictness(&self) -> u8 {
        match self {
            Self::Allow => 0,
            Self::Approve => 1,
            Self::Ask(_) => 2,
            Self::Deny(_) => 3,
        }
    }
}

/// A [`Policy`] by tool name, which has no objection to the tools that it does not name.
///
/// ```
/// let rules = buffaly_core::Rules::new().approve("write_file").ask("lookup_order").deny("run_command");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Rules(HashMap<String, Ruling>);

impl Rules {
    /// No rules.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets a tool run without a person's approval.
    #[must_use]
    pub fn approve(self, tool: impl Into<String>) -> Self {
        self.rule(tool.into(), Ruling::Approve)
    }

    /// Makes a tool's calls wait for approval.
    #[must_use]
    pub fn ask(self, tool: impl Into<String>) -> Self {
        self.rule(tool.into(), Ruling::Ask("a rule asks for approval of this tool".into()))
    }

    /// Forbids a tool.
    #[must_use]
    pub fn deny(self, tool: impl Into<String>) -> Self {
        self.rule(tool.into(), Ruling::Deny("a rule forbids this tool".into()))
    }

    fn rule(mut self, tool: String, ruling: Ruling) -> Self {
        self.0.insert(tool, ruling);
        self
    }
}

#[async_trait]
impl Policy for Rules {
    async fn check(&self, call: &ToolCall) -> Ruling {
        self.0.get(call.name()).cloned().unwrap_or(Ruling::Allow)
    }
}
