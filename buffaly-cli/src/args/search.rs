//! The arguments of `search` and `index`.

use buffaly_core::{SessionKey, search::Kind};

use super::text;

/// Which sessions a command covers.
#[derive(Debug, clap::Args)]
pub(crate) struct Among {
    /// Only this session and its children; may be repeated
    #[arg(long, conflicts_with = "prefix")]
    pub(crate) session: Vec<SessionKey>,
    /// Only sessions whose key begins with this
    #[arg(long, value_name = "TEXT")]
    pub(crate) prefix: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Search {
    /// Any text, or - to read one query a line from standard input
    #[arg(allow_hyphen_values = true, value_parser = text)]
    pub(crate) query: String,
    #[command(flatten)]
    pub(crate) among: Among,
    /// Includes hidden sessions, such as companions
    #[arg(long)]
    pub(crate) all: bool,
    /// Only these, comma-separated: message, reply, call, result, plan, scratch, task, file, artifact
    #[arg(long, value_delimiter = ',')]
    pub(crate) kind: Vec<Kind>,
    /// From this day in UTC (2026-03-14, today, yesterday) or this RFC 3339 time
    #[arg(long, value_name = "WHEN")]
    pub(crate) since: Option<String>,
    /// Up to the end of this day, or to this time
    #[arg(long, value_name = "WHEN")]
    pub(crate) until: Option<String>,
    /// The most hits, up to 1000
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub(crate) limit: u16,
    /// Prints one JSON object for each query
    #[arg(long)]
    pub(crate) json: bool,
}
