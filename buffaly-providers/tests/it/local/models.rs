//! Tiny models: the random-weight fixtures, and ones built to say given words.

use std::{fs, path::PathBuf};

use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub(super) const TAGGED: &str = include_str!("fixtures/tagged.jinja");
pub(super) const BARE: &str = include_str!("fixtures/bare.jinja");
pub(super) const LISTING: &str = include_str!("fixtures/listing.jinja");
/// The prompt is just the messages' text, so it has one token for each byte.
pub(super) const PLAIN: &str = "{% for message in messages %}{{ message.content }}{% endfor %}";

const ADDED: [(&str, bool); 4] =
    [("<|end|>", true), ("<|start|>", true), ("<|python_tag|>", true), ("<tool_call>", false)];

pub(super) fn fixture(name: &str) -> String {
    format!("{}/tests/it/local/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub(super) struct Model(TempDir);

impl Model {
    pub(super) fn copy_of(name: &str) -> Self {
        let model = Self(TempDir::new().unwrap());
        for file in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), model.0.path().join(file.file_name())).unwrap();
        }
        model
    }

    /// A real network that answers any prompt with these pieces, one token each, and then stops.
    ///
    /// Its one layer adds nothing, so each token depends only on the last: every piece has a
    /// dimension of its own, which the output layer maps to the next piece.
    pub(super) fn saying(template: &str, pieces: &[impl AsRef<[u8]>]) -> Self {
        let mut vocabulary: Vec<String> = (0..=255).map(|byte| printable(&[byte])).collect();
        vocabulary.extend(ADDED.map(|(token, _)| token.to_owned()));
        let mut script = Vec::new();
        for piece in pieces.iter().map(AsRef::as_ref) {
            script.push(if piece == b"<|python_tag|>" { 258 } else { vocabulary.len() });
            // The number, which decoding removes, keeps equal pieces apart.
            vocabulary.push(format!("{}#{}", vocabulary.len(), printable(piece)));
        }
        let (size, width) = (vocabulary.len(), script.len() + 1);
        let (mut embeddings, mut head) = (vec![0.0; size * width], vec![0.0; size * width]);
        for token in 0..size {
            embeddings[token * width + script.iter().position(|piece| *piece == token).map_or(0, |at| at + 1)] = 1.0;
        }
        for (dimension, next) in script.iter().chain(&[256]).enumerate() {
            head[next * width + dimension] = 100.0;
        }

        let mut tensors = vec![
            ("model.embed_tokens".to_owned(), vec![size, width], embeddings),
            ("lm_head".to_owned(), vec![size, width], head),
            ("model.norm".to_owned(), vec![width], vec![1.0; width]),
        ];
        let mut zeros = |names: &[&str], shape: &[usize]| {
            let zeros = vec![0.0; shape.iter().product()];
            tensors.extend(names.iter().map(|name| (format!("model.layers.0.{name}"), shape.to_vec(), zeros.clone())));
        };
        zeros(&["input_layernorm", "post_attention_layernorm"], &[width]);
        zeros(
            &["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "mlp.gate_proj", "mlp.up_proj"],
            &[2, width],
        );
        zeros(&["self_attn.o_proj", "mlp.down_proj"], &[width, 2]);

        let model = Self(TempDir::new().unwrap());
        model.write("model.safetensors", safetensors(tensors));
        model.write("tokenizer.json", tokenizer(vocabulary).to_string());
        let settings =
            json!({"bos_token": "<|start|>", "eos_token": {"content": "<|end|>"}, "chat_template": template});
        model.write("tokenizer_config.json", settings.to_string());
        let config = json!({
            "model_type": "llama", "vocab_size": size, "hidden_size": width, "intermediate_size": 2, "head_dim": 2,
            "num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 100_000,
        });
        model.write("config.json", config.to_string());
        model
    }

    /// Two layers of seeded random weights, as wide as a block of 4-bit weights, that write only letters.
    pub(super) fn wide(seed: u64) -> Self {
        let (model, mut random) = (Self::saying(PLAIN, &["Yes"]), fastrand::Rng::with_seed(seed));
        let (size, width) = (256 + ADDED.len() + 1, 256);
        let mut tensor = |name: String, shape: Vec<usize>, middle: f32, spread: f32| {
            let values = (0..shape.iter().product()).map(|_| middle + spread * (random.f32() - 0.5)).collect();
            (name, shape, values)
        };
        let mut tensors: Vec<(_, _, Vec<f32>)> = vec![
            tensor("lm_head".to_owned(), vec![size, width], 0.0, 0.2),
            tensor("model.embed_tokens".to_owned(), vec![size, width], 0.0, 0.2),
            tensor("model.norm".to_owned(), vec![width], 1.0, 0.2),
        ];
        for (token, scores) in tensors[0].2.chunks_mut(width).enumerate() {
            if !u8::try_from(token).is_ok_and(|byte| byte.is_ascii_alphabetic()) {
                scores.fill(0.0);
            }
        }
        // The rows of `down_proj` are too short for a 4-bit block, so it falls back to 8 bits.
        let matrices = [
            ("self_attn.q_proj", [width, width]),
            ("self_attn.k_proj", [64, width]),
            ("self_attn.v_proj", [64, width]),
            ("self_attn.o_proj", [width, width]),
            ("mlp.gate_proj", [96, width]),
            ("mlp.up_proj", [96, width]),
            ("mlp.down_proj", [width, 96]),
        ];
        for layer in 0..2 {
            let name = |part| format!("model.layers.{layer}.{part}");
            tensors.extend(matrices.map(|(part, shape)| tensor(name(part), shape.to_vec(), 0.0, 0.2)));
            let norms = ["input_layernorm", "post_attention_layernorm"];
            tensors.extend(norms.map(|part| tensor(name(part), vec![width], 1.0, 0.2)));
        }
        model.write("model.safetensors", safetensors(tensors));
        let config = json!({
            "model_type": "llama", "vocab_size": size, "hidden_size": width, "intermediate_size": 96,
            "num_hidden_layers": 2, "num_attention_heads": 8, "num_key_value_heads": 2, "max_position_embeddings": 2048,
        });
        model.write("config.json", config.to_string());
        model
    }

    pub(super) fn name(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub(super) fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub(super) fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(file), content).unwrap();
    }

    pub(super) fn set(&self, file: &str, key: &str, value: Value) {
        let mut settings: Value = serde_json::from_slice(&fs::read(self.path(file)).unwrap()).unwrap();
        settings[key] = value;
        self.write(file, settings.to_string());
    }
}

/// Bytes as byte-level tokenizers spell them.
fn printable(bytes: &[u8]) -> String {
    let hidden = |byte: &u8| matches!(byte, 0..=32 | 127..=160 | 173);
    let code = |byte: &u8| if hidden(byte) { 256 + (0..*byte).filter(hidden).count() as u32 } else { (*byte).into() };
    bytes.iter().map(|byte| char::from_u32(code(byte)).unwrap()).collect()
}

fn tokenizer(vocabulary: Vec<String>) -> Value {
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false});
    let added = ADDED.iter().zip(256..).map(|((content, special), id)| {
        json!({"id": id, "content": content, "special": special,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
    });
    let unnumber = json!({"type": "Replace", "pattern": {"Regex": "^[0-9]+#"}, "content": ""});
    let vocabulary: Map<_, _> = vocabulary.into_iter().zip((0..).map(Value::from)).collect();
    json!({
        "added_tokens": added.collect::<Vec<_>>(),
        "pre_tokenizer": bytes,
        "decoder": {"type": "Sequence", "decoders": [unnumber, bytes]},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    })
}

fn safetensors(tensors: Vec<(String, Vec<usize>, Vec<f32>)>) -> Vec<u8> {
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, shape, values) in tensors {
        let start = data.len();
        data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        header[format!("{name}.weight")] = json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
    }
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}
