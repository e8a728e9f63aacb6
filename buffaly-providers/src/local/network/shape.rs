//! A network's architecture and sizes, from `config.json`.

use std::{
    f64::consts::TAU,
    num::{NonZeroU8, NonZeroU32},
};

use buffaly_core::Result;
use serde::Deserialize;
use serde_json::Value;

use super::precision::{Precision, Role};
use crate::local::fault::{damaged, invalid};
use crate::local::folder::{CONFIG, Folder};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Llama,
    Qwen2,
    Qwen3,
    SmolLm3,
}

#[derive(Clone)]
pub(in crate::local) struct Shape {
    pub(super) family: Family,
    pub(super) vocabulary: usize,
    pub(super) width: usize,
    pub(super) inner_width: usize,
    pub(in crate::local) layers: usize,
    pub(super) heads: usize,
    pub(super) kv_heads: usize,
    pub(super) head_width: usize,
    pub(super) epsilon: f32,
    /// Whether the embeddings are also the output layer.
    pub(super) tied: bool,
    pub(in crate::local) positions: u32,
    pub(super) precision: Precision,
    /// Which layers have the rotary embedding. The list repeats.
    rotating: Vec<bool>,
    theta: f64,
    scaling: Scaling,
}

/// How the rotary frequencies are stretched over a longer window.
#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "rope_type", rename_all = "snake_case")]
enum Scaling {
    Default,
    Linear { factor: f64 },
    Llama3 { factor: f64, low_freq_factor: f64, high_freq_factor: f64, original_max_position_embeddings: f64 },
}

#[derive(Deserialize)]
struct Sizes {
    vocab_size: NonZeroU32,
    hidden_size: NonZeroU32,
    intermediate_size: NonZeroU32,
    num_hidden_layers: NonZeroU32,
    num_attention_heads: NonZeroU32,
    num_key_value_heads: Option<NonZeroU32>,
    head_dim: Option<NonZeroU32>,
    max_position_embeddings: NonZeroU32,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
    /// Despite its name, it has a 1 for each layer that has the rotary embedding.
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<NonZeroU8>,
}

impl Shape {
    /// Without a precision, the model's size decides.
    pub(in crate::local) fn read(folder: &Folder, precision: Option<Precision>) -> Result<Self> {
        let config: Value = folder.json(CONFIG)?.ok_or_else(|| folder.lacks(CONFIG))?;
        let family = family(&config)?;
        let (theta, scaling) = rotation(&config)?;
        let sizes = Sizes::deserialize(&config).map_err(|error| damaged(&folder.path(CONFIG), error))?;
        let size = |size: NonZeroU32| size.get() as usize;
        let (width, heads) = (size(sizes.hidden_size), size(sizes.num_attention_heads));
        let (kv_heads, head_width) =
            (sizes.num_key_value_heads.map_or(heads, size), sizes.head_dim.map_or(width / heads, size));
        if !heads.is_multiple_of(kv_heads) || head_width == 0 || !head_width.is_multiple_of(2) {
            return Err(damaged(&folder.path(CONFIG), "its numbers of heads and their size do not fit together"));
        }
        let rotating = match (family, sizes.no_rope_layers.filter(|listed| !listed.is_empty())) {
            (Family::SmolLm3, Some(listed)) => listed.iter().map(|rotates| *rotates != 0).collect(),
            (Family::SmolLm3, None) => {
                let interval = sizes.no_rope_layer_interval.map_or(4, NonZeroU8::get);
                (1..=interval).map(|layer| layer != interval).collect()
            }
            _ => vec![true],
        };
        let mut shape = Self {
            family,
            vocabulary: size(sizes.vocab_size),
            width,
            inner_width: size(sizes.intermediate_size),
            layers: size(sizes.num_hidden_layers),
            heads,
            kv_heads,
            head_width,
            epsilon: sizes.rms_norm_eps.unwrap_or(1e-6),
            tied: sizes.tie_word_embeddings.unwrap_or(family == Family::SmolLm3),
            positions: sizes.max_position_embeddings.get(),
            precision: Precision::Full,
            rotating,
            theta,
            scaling,
        };
        shape.precision = precision.unwrap_or(Precision::for_weights(shape.weights()));
        Ok(shape)
    }

    /// How many weights the matrices have.
    pub(in crate::local) fn weights(&self) -> f64 {
        self.matrices().iter().map(|(_, rows, row_length)| rows * *row_length as f64).sum()
    }

    /// The size of the matrices once loaded.
    pub(in crate::local) fn memory_bytes(&self) -> u64 {
        let bytes = |(role, rows, row_length): (Role, f64, usize)| {
            let format = self.precision.format(role, row_length);
            rows * (row_length / format.block_size()) as f64 * format.type_size() as f64
        };
        self.matrices().into_iter().map(bytes).sum::<f64>() as u64
    }

    /// Each kind of matrix: its role, its rows in the whole network, and their length.
    fn matrices(&self) -> [(Role, f64, usize); 4] {
        let [layers, width, inner_width] = [self.layers, self.width, self.inner_width].map(|size| size as f64);
        let (queries, keys) =
            (self.heads.saturating_mul(self.head_width), self.kv_heads as f64 * self.head_width as f64);
        let ends = self.vocabulary as f64 * if self.tied { 1.0 } else { 2.0 };
        [
            (Role::Sensitive, ends + layers * keys, self.width),
            (Role::Ordinary, layers * (queries as f64 + keys + 2.0 * inner_width), self.width),
            (Role::Ordinary, layers * width, queries),
            (Role::Ordinary, layers * width, self.inner_width),
        ]
    }

    pub(super) fn rotates(&self, layer: usize) -> bool {
        self.rotating[layer % self.rotating.len()]
    }

    /// The angle by which each pair of a head's values turns from one position to the next.
    pub(super) fn frequencies(&self) -> Vec<f32> {
        let plain = |pair: usize| self.theta.powf(-2.0 * pair as f64 / self.head_width as f64);
        (0..self.head_width / 2).map(|pair| self.scaling.apply(plain(pair)) as f32).collect()
    }
}

impl Scaling {
    fn apply(self, frequency: f64) -> f64 {
        match self {
            Self::Default => frequency,
            Self::Linear { factor } => frequency / factor,
            Self::Llama3 { factor, low_freq_factor, high_freq_factor, original_max_position_embeddings } => {
                let turns = original_max_position_embeddings * frequency / TAU;
                let kept = ((turns - low_freq_factor) / (high_freq_factor - low_freq_factor)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / factor)
            }
        }
    }
}

/// Refuses what would load and then compute something else than the model means.
fn family(config: &Value) -> Result<Family> {
    let unsupported = |what: String| Err(invalid(format!("{what}; run it on a server such as Ollama or llama.cpp")));
    let family = match config["model_type"].as_str().unwrap_or("unnamed") {
        "llama" => Family::Llama,
        "qwen2" => Family::Qwen2,
        "qwen3" => Family::Qwen3,
        "smollm3" => Family::SmolLm3,
        other => return unsupported(format!("its architecture is `{other}`, not llama, qwen2, qwen3 or smollm3")),
    };
    if !config["quantization_config"].is_null() {
        return unsupported("its weights are already quantized, and only the original ones can be read".to_owned());
    }
    if config["use_sliding_window"] == true {
        return unsupported("sliding-window attention is not supported".to_owned());
    }
    match config["hidden_act"].as_str() {
        None | Some("silu") => Ok(family),
        Some(other) => unsupported(format!("the activation `{other}` is not supported")),
    }
}

/// Transformers 5 keeps in `rope_parameters` what was in `rope_theta` and `rope_scaling`.
fn rotation(config: &Value) -> Result<(f64, Scaling)> {
    let stated = config["rope_scaling"].as_object().or(config["rope_parameters"].as_object());
    let mut rope = stated.cloned().unwrap_or_default();
    let kind = rope.get("rope_type").or(rope.get("type")).cloned().unwrap_or_else(|| "default".into());
    rope.insert("rope_type".to_owned(), kind);
    let theta = config["rope_parameters"]["rope_theta"].as_f64().or(config["rope_theta"].as_f64());
    let scaling = Scaling::deserialize(Value::Object(rope))
        .map_err(|error| invalid(format!("the rope scaling in its {CONFIG} is not supported: {error}")))?;
    Ok((theta.unwrap_or(10_000.0), scaling))
}
