//! The arguments of `replay`.

use std::path::PathBuf;

use buffaly_core::{SessionKey, replay::Aspect};
use clap::builder::{PossibleValuesParser, TypedValueParser};

#[derive(Debug, clap::Args)]
pub(crate) struct ReplayArgs {
    /// The session, with its children
    #[arg(required_unless_present = "export")]
    pub(crate) session: Option<SessionKey>,
    /// Replays a file from `export` instead, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with = "session")]
    pub(crate) export: Option<PathBuf>,
    /// Takes the model's replies from the recording too, so that no model is needed
    #[arg(long)]
    pub(crate) recorded_replies: bool,
    /// Leaves out these changes. The setup is the model, the instructions and the listed tools
    #[arg(long, value_name = "ASPECTS", value_delimiter = ',', value_parser = aspect())]
    pub(crate) ignore: Vec<Aspect>,
    /// Prints one JSON object, with each turn's calls, answers, tokens and changes
    #[arg(long)]
    pub(crate) json: bool,
}

fn aspect() -> impl TypedValueParser<Value = Aspect> {
    PossibleValuesParser::new(["setup", "calls", "answers"]).try_map(|word| serde_json::from_value(word.into()))
}
