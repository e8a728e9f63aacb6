//! A policy from a list of tools and commands.

mod words;

use buffaly_core::{
    Error, ErrorKind, Policy, Result, Ruling, async_trait,
    tool::{Coverage, ToolCall},
};
use words::words;

const RUN_COMMAND: &str = "run_command";

/// A [`Policy`] that approves the calls which it lists, and has no objection to others.
///
/// An item is a tool's name, or a rule such as `run_command(cargo test)`. A rule approves a command that begins with
/// those words, and in which the shell would only split and unquote: nothing is chained, substituted, expanded or
/// redirected. The further arguments may be any, so list only programs that you trust with any.
///
/// ```
/// let allowed = buffaly_tools::AllowList::new(["edit_file", "run_command(cargo test)"])?;
/// let profile = buffaly_core::Profile::new("builder").policy(allowed);
/// # Ok::<(), buffaly_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct AllowList(Vec<Item>);

#[derive(Clone, Debug)]
enum Item {
    Tool(String),
    /// The words that a command begins with.
    Command(Vec<String>),
}

impl AllowList {
    /// The list of these items.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) for an item that cannot be understood. Whether a tool exists is
    /// for the host to check, with [`tools`](Self::tools).
    pub fn new(items: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let read = |item: &str| {
            Item::parse(item.trim())
                .map_err(|fault| Error::new(ErrorKind::Invalid, format!("cannot allow {item:?}: {fault}")))
        };
        items.into_iter().map(|item| read(item.as_ref())).collect::<Result<_>>().map(Self)
    }

    /// The items of a text that has commas between them. A comma inside a rule's parentheses belongs to the rule.
    pub fn split(text: &str) -> Vec<String> {
        let (mut items, mut start) = (Vec::new(), 0);
        for (comma, _) in text.match_indices(',') {
            let item = text[start..comma].trim();
            let is_closed = |rest: &str| rest.strip_suffix(')').and_then(shlex::split).is_some();
            if item.split_once('(').is_none_or(|(_, rest)| is_closed(rest)) {
                items.push(item);
                start = comma + 1;
            }
        }
        items.push(text[start..].trim());
        items.into_iter().filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// The tool that each item names.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|item| match item {
            Item::Tool(name) => name,
            Item::Command(_) => RUN_COMMAND,
        })
    }
}

impl Item {
    fn parse(item: &str) -> Result<Self, &'static str> {
        let Some((tool, rest)) = item.split_once('(') else {
            let is_name = !item.is_empty() && !item.contains(|c: char| c.is_whitespace() || c == ')' || c == ',');
            let fault = "it is neither a tool's name nor a rule such as run_command(cargo test)";
            return is_name.then(|| Self::Tool(item.to_owned())).ok_or(fault);
        };
        if tool.trim_end() != RUN_COMMAND {
            return Err("only run_command takes a rule, as in run_command(cargo test). Name another tool alone");
        }
        let command = rest.strip_suffix(')').ok_or("a rule ends with a closing parenthesis")?;
        if command.trim().is_empty() {
            return Err("it names no command. To allow every command, write run_command alone");
        }
        words(command).map(Self::Command).ok_or(
            "a rule is a program and its first arguments, with no operator, variable, assignment, pattern or open \
             quote. Further arguments are allowed without a *",
        )
    }
}

/// What a rule or an approval for always can cover of `run_command`. Any other argument may give a command more power.
pub(crate) fn command_coverage() -> Coverage {
    Coverage::Arguments { same: vec!["command".into(), "background".into()], free: vec!["timeout_seconds".into()] }
}

#[async_trait]
impl Policy for AllowList {
    async fn check(&self, call: &ToolCall) -> Ruling {
        let is_plain = call.name() == RUN_COMMAND && command_coverage().admits(call.arguments());
        let given = call.arguments()["command"].as_str().filter(|_| is_plain).and_then(words);
        let is_listed = self.0.iter().any(|item| match item {
            Item::Tool(name) => name == call.name(),
            Item::Command(start) => given.as_ref().is_some_and(|given| given.starts_with(start)),
        });
        if is_listed { Ruling::Approve } else { Ruling::Allow }
    }
}
