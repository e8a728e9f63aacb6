//! Tells a host of the work that keeps its user waiting.

use std::sync::Arc;

pub(super) type Listener = Arc<dyn Fn(Activity) + Send + Sync>;

/// How far a model has come with work that gives no output.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Activity<'a> {
    /// The model's hub id or folder.
    pub model: &'a str,
    /// What it is doing, which also gives the unit of the counts.
    pub stage: Stage,
    /// How much is done. It is 0 in the first report, and the total in the last if the work succeeds.
    pub done: usize,
    /// How much there is to do in all.
    pub total: usize,
}

/// A kind of work that gives no output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Loading the weights, counted in layers. The first load also quantizes them.
    Loading,
    /// Reading a prompt, counted in the tokens that were not in the cache.
    Reading,
}

pub(super) struct Reporter {
    pub(super) model: String,
    pub(super) listener: Listener,
}

impl Reporter {
    pub(super) fn report(&self, stage: Stage, done: usize, total: usize) {
        (self.listener)(Activity { model: &self.model, stage, done, total });
    }
}
