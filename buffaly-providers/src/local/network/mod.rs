//! The decoder that Llama, Qwen2, Qwen3 and SmolLM3 share, on candle's kernels.
//!
//! The weights never change and the KV cache is a value of its own. That is what lets a cache be
//! cut back to a common prefix, and several conversations each keep one.

mod attention;
mod blocks;
mod layer;
mod memory;
mod precision;
mod projection;
mod shape;
mod shelf;
mod weights;

use std::{path::Path, sync::Arc};

use candle_core::{Device, Result, Tensor};
use candle_nn::ops::rms_norm;

use self::blocks::Matrix;
use self::layer::{Layer, Positions};
pub(super) use self::memory::{Memories, Memory};
pub use self::precision::Precision;
use self::precision::Role;
pub(super) use self::shape::Shape;
use self::weights::Weights;
use super::folder::Folder;

/// The most tokens that are read in one step. Each step tiles all the weights again, and a longer one
/// takes more memory and loses more when it is cancelled.
const STEP_TOKENS: usize = 768;

/// Is told how much of the work is done, and says whether it is still wanted. It is asked at each layer.
pub(super) type Proceed<'a> = &'a (dyn Fn(usize) -> bool + Sync);

pub(super) struct Network {
    shape: Shape,
    embeddings: Arc<dyn Matrix>,
    layers: Vec<Layer>,
    norm: Tensor,
    head: Arc<dyn Matrix>,
    frequencies: Vec<f32>,
}

impl Network {
    /// Counts its work in layers, and gives `None` if that is no longer wanted.
    pub(super) fn load(
        folder: &Folder,
        shape: &Shape,
        cache: Option<&Path>,
        proceed: Proceed,
    ) -> buffaly_core::Result<Option<Self>> {
        let weights = Weights::open(folder, shape.precision, cache)?;
        let table = |name| weights.matrix(name, Role::Sensitive, shape.vocabulary, shape.width);
        let embeddings = table("model.embed_tokens.weight")?;
        let head = if shape.tied { Arc::clone(&embeddings) } else { table("lm_head.weight")? };
        let norm = weights.vector("model.norm.weight", shape.width)?;
        let mut layers = Vec::new();
        while proceed(layers.len()) {
            if layers.len() == shape.layers {
                let (shape, frequencies) = (shape.clone(), shape.frequencies());
                return Ok(Some(Self { shape, embeddings, layers, norm, head, frequencies }));
            }
            layers.push(Layer::load(&weights, shape, layers.len())?);
        }
        Ok(None)
    }

    /// Reads more tokens, and scores each candidate for the next. It counts its work in tokens, and
    /// gives `None` if that is no longer wanted. Then `memory` holds the steps that were finished.
    pub(super) fn read(&self, tokens: &[u32], memory: &mut Memory, proceed: Proceed) -> Result<Option<Vec<f32>>> {
        // Inside candle's thread pool, its many small parallel loops need not wake the pool each time.
        Device::Cpu.with_context(|| {
            memory.reserve(&self.shape, tokens.len())?;
            let (mut done, mut last) = (0, None);
            // Even steps, since a short one at the end would cost as much tiling as a full one.
            for step in tokens.chunks(tokens.len().div_ceil(tokens.len().div_ceil(STEP_TOKENS).max(1)).max(1)) {
                let positions = self.positions(memory.tokens.len(), step.len())?;
                let mut x = self.embeddings.rows(step)?;
                for (index, (layer, memory)) in self.layers.iter().zip(&memory.layers).enumerate() {
                    if !proceed(done + step.len() * index / self.layers.len()) {
                        return Ok(None);
                    }
                    x = layer.forward(&x, &self.shape, &positions, memory)?;
                }
                memory.tokens.extend(step);
                (done, last) = (done + step.len(), Some(x.narrow(0, step.len() - 1, 1)?));
            }
            let score = |x| self.head.apply(&rms_norm(&x, &self.norm, self.shape.epsilon)?)?.squeeze(0)?.to_vec1();
            last.filter(|_| proceed(done)).map(score).transpose()
        })
    }

    fn positions(&self, start: usize, tokens: usize) -> Result<Positions> {
        let angles = (start..start + tokens).flat_map(|at| self.frequencies.iter().map(move |turn| at as f32 * turn));
        let angles = Tensor::from_vec(angles.collect(), (tokens, self.frequencies.len()), &Device::Cpu)?;
        Ok(Positions { start, cos: angles.cos()?, sin: angles.sin()? })
    }
}
