//! The arguments of `evaluate`.

use std::{num::NonZeroUsize, path::PathBuf};

use buffaly_companions::{ActionCritic, Level2, MemoryCritic, retention};

#[derive(Debug, clap::Args)]
pub(crate) struct EvaluateArgs {
    /// The job. The model is that of --companion-model, or for compaction --summary-model, or else of --model
    #[arg(value_parser = [Level2::NAME, ActionCritic::NAME, MemoryCritic::NAME, retention::NAME])]
    pub(crate) companion: String,
    /// Plays only this many cases, spread over the set
    #[arg(long, value_name = "CASES")]
    pub(crate) sample: Option<NonZeroUsize>,
    /// Plays the second set of cases, on which nothing was tuned
    #[arg(long)]
    pub(crate) held_out: bool,
    /// Keeps each result in this file, and skips the cases that it already has for this model
    #[arg(long, value_name = "FILE")]
    pub(crate) resume: Option<PathBuf>,
    /// Prints one JSON object, with each turn's result
    #[arg(long)]
    pub(crate) json: bool,
}
