//! One layer of the decoder: attention, then a gated feed-forward step.

use candle_core::{Result, Tensor, bail};
use candle_nn::{ops::rms_norm, rotary_emb::rope_thd};
use rayon::prelude::*;

use super::attention::attend;
use super::precision::Role::{Ordinary, Sensitive};
use super::projection::Projection;
use super::shape::{Family, Shape};
use super::weights::Weights;

pub(super) struct Layer {
    attention_norm: Tensor,
    /// Qwen3 normalises each head of the queries and of the keys.
    head_norms: Option<[Tensor; 2]>,
    /// Whether queries and keys are turned by their position. SmolLM3 leaves that out of every fourth layer.
    rotates: bool,
    feed_norm: Tensor,
    /// Query, key, value, output, gate, up and down.
    projections: [Projection; 7],
}

/// Where the tokens of one step stand in their sequence.
pub(super) struct Positions {
    pub(super) start: usize,
    pub(super) cos: Tensor,
    pub(super) sin: Tensor,
}

impl Layer {
    pub(super) fn load(weights: &Weights, shape: &Shape, index: usize) -> buffaly_core::Result<Self> {
        let norm = |name, width| weights.vector(&format!("model.layers.{index}.{name}.weight"), width);
        let linear = |name, role, inputs, outputs| -> buffaly_core::Result<_> {
            let weight = weights.matrix(&format!("model.layers.{index}.{name}.weight"), role, outputs, inputs)?;
            let bias = format!("model.layers.{index}.{name}.bias");
            Ok(Projection { weight, bias: weights.has(&bias).then(|| weights.vector(&bias, outputs)).transpose()? })
        };
        let Shape { width, inner_width, head_width, .. } = *shape;
        let (queries, keys) = (shape.heads.saturating_mul(head_width), shape.kv_heads.saturating_mul(head_width));
        Ok(Self {
            attention_norm: norm("input_layernorm", width)?,
            head_norms: match shape.family {
                Family::Qwen3 => Some([norm("self_attn.q_norm", head_width)?, norm("self_attn.k_norm", head_width)?]),
                Family::Llama | Family::Qwen2 | Family::SmolLm3 => None,
            },
            rotates: shape.rotates(index),
            feed_norm: norm("post_attention_layernorm", width)?,
            projections: [
                linear("self_attn.q_proj", Ordinary, width, queries)?,
                linear("self_attn.k_proj", Ordinary, width, keys)?,
                linear("self_attn.v_proj", Sensitive, width, keys)?,
                linear("self_attn.o_proj", Ordinary, queries, width)?,
                linear("mlp.gate_proj", Ordinary, width, inner_width)?,
                linear("mlp.up_proj", Ordinary, width, inner_width)?,
                linear("mlp.down_proj", Ordinary, inner_width, width)?,
            ],
        })
    }

    /// Takes and gives one row for each token, and adds their keys and values to `memory`.
    pub(super) fn forward(&self, x: &Tensor, shape: &Shape, at: &Positions, memory: &[Tensor; 2]) -> Result<Tensor> {
        let tokens = x.dim(0)?;
        let prepared = self.projections.par_iter().with_max_len(1).map(|projection| projection.prepare(tokens));
        let prepared = prepared.collect::<Result<Vec<_>>>()?;
        let [query, key, value, output, gate, up, down] = &prepared[..] else { bail!("a layer lacks a projection") };

        let normed = rms_norm(x, &self.attention_norm, shape.epsilon)?;
        let heads = [query.forward(&normed)?, key.forward(&normed)?, value.forward(&normed)?];
        let x = (x + output.forward(&self.mix(heads, shape, at, memory)?)?)?;
        let normed = rms_norm(&x, &self.feed_norm, shape.epsilon)?;
        x + down.forward(&(gate.forward(&normed)?.silu()? * up.forward(&normed)?)?)?
    }

    fn mix(&self, heads: [Tensor; 3], shape: &Shape, at: &Positions, memory: &[Tensor; 2]) -> Result<Tensor> {
        let tokens = heads[0].dim(0)?;
        let [query, key, value] = heads.map(|rows| rows.reshape((1, tokens, (), shape.head_width)));
        let (mut query, mut key) = (query?, key?);
        if let Some([query_norm, key_norm]) = &self.head_norms {
            query = rms_norm(&query, query_norm, shape.epsilon)?;
            key = rms_norm(&key, key_norm, shape.epsilon)?;
        }
        if self.rotates {
            (query, key) = (rope_thd(&query, &at.cos, &at.sin)?, rope_thd(&key, &at.cos, &at.sin)?);
        }
        let remember = |earlier: &Tensor, new: Tensor| {
            earlier.slice_set(
                &new.squeeze(0)?.transpose(0, 1)?.to_dtype(earlier.dtype())?.contiguous()?,
                1,
                at.start,
            )?;
            earlier.narrow(1, 0, at.start + tokens)
        };
        let query = (query.squeeze(0)? / (shape.head_width as f64).sqrt())?;
        attend(&query, &remember(&memory[0], key)?, &remember(&memory[1], value?)?)
    }
}
