//! The command line.

mod actions;
mod budget;
mod evaluate;
mod files;
mod flags;
mod help;
mod import;
mod layers;
mod mcp;
mod memory;
mod replay;
mod search;
mod session;
mod tasks;
mod team;
mod text;
mod usage;

use std::path::PathBuf;

pub(crate) use actions::{ActionCommand, By, NamedAction};
pub(crate) use budget::{Allowance, Dollars};
use buffaly_core::{InputId, SessionKey};
use clap::{Parser, Subcommand};
pub(crate) use evaluate::EvaluateArgs;
pub(crate) use files::{ArtifactCommand, FileCommand, Item, NamedFile, Removal, Source};
pub(crate) use flags::{Flags, SandboxMode, SearchMode};
pub(crate) use help::completions;
pub(crate) use import::ImportArgs;
pub(crate) use layers::{Layer, PlanEdit, ScratchEdit, Seen};
pub(crate) use mcp::McpCommand;
pub(crate) use memory::{MemoryCommand, Whose};
pub(crate) use replay::ReplayArgs;
pub(crate) use search::{Among, Search};
pub(crate) use session::{Audit, Decide, Named, Order, Send, Show};
pub(crate) use tasks::{NamedTask, TaskCommand, TaskReason};
pub(crate) use team::{CompanionCommand, NamedCompanion, ScheduleCommand};
use text::text;
pub(crate) use usage::{Group, UsageArgs};

/// Runs agents whose sessions survive restarts and crashes.
#[derive(Debug, Parser)]
#[command(name = "buffaly", version, after_help = help::AFTER_ALL)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) flags: Flags,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Sends a message, prints the final reply, and finishes the work of children and companions
    Send(Send),
    /// Talks with a session. Ctrl-C stops the turn, and a second one kills it
    Chat {
        /// The session, which is created if need be
        #[arg(default_value = "default")]
        session: SessionKey,
    },
    /// Runs whatever is due, interrupted turns included
    Work {
        /// Exits once nothing is due and no other worker holds a session, with 1 if a turn failed or a session was left alone
        #[arg(long)]
        until_idle: bool,
    },
    /// Runs a worker, the web console and the HTTP API. The token is BUFFALY_TOKEN, or new at each start
    Serve {
        /// Where to listen
        #[arg(long, env = "BUFFALY_ADDRESS", value_name = "HOST:PORT", default_value = "127.0.0.1:7878")]
        address: String,
        /// The URL that people open, which a proxy or an address beyond loopback needs [default: the address]
        #[arg(long, env = "BUFFALY_ORIGIN", value_name = "URL")]
        origin: Option<String>,
    },
    /// Accepts this folder's buffaly.toml as it now stands, and takes over a .buffaly store that lies here
    Trust,
    /// Moves a session to this command's model and address, and to its workspace if you name one
    Bind {
        /// The session
        session: SessionKey,
        /// Lets any worker run it with that worker's own settings, until the next `send` or `chat`
        #[arg(long)]
        clear: bool,
    },
    /// Shows where a session stands
    Status(Show),
    /// Shows every step of a session
    Timeline {
        #[command(flatten)]
        show: Show,
        /// Starts at the entry of this number
        #[arg(long, value_name = "SEQ", default_value_t = 1)]
        from: u64,
    },
    /// Lists sessions, with children below their parents
    Sessions {
        /// Includes companions, archived sessions and other hidden ones
        #[arg(long)]
        all: bool,
        /// Prints one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Lists the messages that wait in a session
    Queue(Show),
    /// Takes back a message that waits
    Withdraw {
        /// The session
        session: SessionKey,
        /// The message, as `queue` shows it
        id: InputId,
    },
    /// Ends the running turn before its next step, and holds the queue for a correction
    Stop(Named),
    /// Aborts the running turn and its commands, and halts the session
    Kill(Named),
    /// Lets a session go on after `stop`, `kill`, `archive`, `restore` or a halt
    Resume(Named),
    /// Approves a tool call that waits
    Approve {
        #[command(flatten)]
        decide: Decide,
        /// A JSON object that the call runs with, in place of all the model's arguments
        #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<serde_json::Value>(text))]
        arguments: Option<serde_json::Value>,
        /// Also approves, for the rest of the session, the calls that `status` names after "always"
        #[arg(long, conflicts_with = "arguments")]
        always: bool,
    },
    /// Refuses a tool call that waits
    Deny(Decide),
    /// Takes back an approval that was given for always
    Revoke {
        /// The session
        session: SessionKey,
        /// The standing approval, as `status` shows it
        id: buffaly_core::CallId,
    },
    /// Shows or edits a session's Plan: its steps, its target, and how the work is checked
    Plan {
        #[command(flatten)]
        layer: Layer,
        #[command(flatten)]
        edit: PlanEdit,
    },
    /// Shows or edits a session's working notes
    Scratch {
        #[command(flatten)]
        layer: Layer,
        #[command(flatten)]
        edit: ScratchEdit,
    },
    /// Lists, shows or edits a session's tasks, which close only on evidence
    #[command(subcommand)]
    Tasks(TaskCommand),
    /// Lists, shows or edits a session's drawer: the text files that it keeps for its model to read
    #[command(subcommand)]
    Files(FileCommand),
    /// Lists, shows or saves a session's artifacts: the results that it keeps
    #[command(subcommand)]
    Artifacts(ArtifactCommand),
    /// Lists, attaches or detaches the agents that review a session's turns, or shows what they found
    #[command(subcommand)]
    Companions(CompanionCommand),
    /// Lists, shows, adds, rolls back, removes or promotes learned actions
    #[command(subcommand)]
    Actions(ActionCommand),
    /// Lists, shows, forgets or promotes the entities that a session remembers
    #[command(subcommand)]
    Memory(MemoryCommand),
    /// Signs in to a remote MCP server, or out of it
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Lists, sets or removes a session's recurring messages
    #[command(subcommand)]
    Schedules(ScheduleCommand),
    /// Shows what a session and its team have spent, or replaces the limits on that from now on
    Budget {
        #[command(flatten)]
        show: Show,
        #[command(flatten)]
        allowance: Allowance,
        /// Takes every limit away
        #[arg(long, conflicts_with = "Allowance")]
        lift: bool,
    },
    /// Shows the tokens and the cost of the tenant's requests, those of purged sessions included
    Usage(UsageArgs),
    /// Shows the evidence for picking a session's work up again
    Recover(Show),
    /// Orders an agent that is going in circles to plan, diagnose or show proof
    Intervene {
        /// The session
        session: SessionKey,
        /// The order
        order: Order,
    },
    /// Replaces the conversation so far with a summary. With work waiting, leaves that to a worker
    Compact(Show),
    /// Lists a session's epochs, the stretches between compactions and changes of model, or shows one
    Epochs {
        #[command(flatten)]
        show: Show,
        /// The epoch to show, as the model saw it
        #[arg(conflicts_with = "json")]
        number: Option<u32>,
    },
    /// Takes one entry out of the model's context. It stays on the timeline
    Exclude {
        /// The session
        session: SessionKey,
        /// The entry, as `timeline` numbers it
        seq: u64,
    },
    /// Shows or swaps a session's model
    Model {
        /// The session
        session: SessionKey,
        /// The model to use from its next step
        #[arg(value_name = "PROVIDER:NAME")]
        choice: Option<String>,
        /// Goes back to the profile's model
        #[arg(long, conflicts_with = "choice")]
        reset: bool,
        /// Prints one JSON object
        #[arg(long, conflicts_with_all = ["choice", "reset"])]
        json: bool,
    },
    /// Lists known models, with their windows and their prices for a million tokens. Others work too
    Models {
        /// Prints one JSON object a line, with each fact's source and date
        #[arg(long)]
        json: bool,
    },
    /// Measures how well a model does a companion's job or writes summaries, on model-labelled turns
    Evaluate(EvaluateArgs),
    /// Runs a session's turns again with today's settings and the recorded tool results, and exits with 4 if they differ
    Replay(ReplayArgs),
    /// Writes a session with its children and companions as JSON Lines
    Export {
        /// The session
        session: SessionKey,
        /// A new file, or - for standard output
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Creates a session and its team from an export. Unfinished work waits for `resume`
    Restore {
        /// The export, or - for standard input
        file: PathBuf,
        /// The session's key [default: the exported one]
        #[arg(long = "as", value_name = "SESSION")]
        key: Option<SessionKey>,
    },
    /// Copies every tenant's sessions into another store. Shut all workers down first
    Copy {
        /// The new store: a SQLite file, or a postgres:// or sqlserver:// address
        #[arg(long, value_name = "STORE")]
        to: String,
        /// Prints one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Appends a chat log: ChatGPT's export, a transcript of Claude Code or Codex, or JSON of {role, content, timestamp?}
    Import(ImportArgs),
    /// Finds messages, calls, results and notes, after indexing what is new
    Search(Search),
    /// Brings the search index up to date
    Index {
        #[command(flatten)]
        among: Among,
        /// Builds it again from the timelines
        #[arg(long)]
        rebuild: bool,
    },
    /// Copies a session up to the end of a turn
    Fork {
        /// The session
        session: SessionKey,
        /// The key of the copy
        copy: SessionKey,
        /// The turn, by the number of its turn.started entry [default: the latest]
        #[arg(long, value_name = "SEQ")]
        turn: Option<u64>,
    },
    /// Hides an idle session and refuses messages for it, until it is resumed
    Archive(Named),
    /// Deletes a session for good, with its logs, children and companions
    Purge {
        /// The session
        session: SessionKey,
        /// Does not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Erases the content of one entry for good, with the runtime's copies of it
    Redact {
        /// The session
        session: SessionKey,
        /// The entry, as `timeline` numbers it
        seq: u64,
        #[command(flatten)]
        audit: Audit,
    },
    /// Prints a script that completes commands and flags in a shell
    #[command(after_help = help::AFTER_COMPLETIONS)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}
