//! The KV cache: what a network has computed about the tokens that it has read.

use candle_core::{Device, Result, Tensor};

use super::Shape;

const GROWTH_TOKENS: usize = 512;
const MAX_MEMORIES: usize = 4;
/// Older memories are dropped to keep all of them within this. The one in use may pass it alone.
const MAX_BYTES: usize = 1_250_000_000;

/// The keys and values of one sequence of tokens.
#[derive(Default)]
pub(in crate::local) struct Memory {
    /// Rows past these are scrap, so a step that is abandoned halfway spoils nothing.
    pub(super) tokens: Vec<u32>,
    /// For each layer, keys and values as (head, position, value).
    pub(super) layers: Vec<[Tensor; 2]>,
    /// How many of the tokens a repeat of the last prompt would find.
    prompt_tokens: usize,
}

impl Memory {
    pub(in crate::local) fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub(super) fn reserve(&mut self, shape: &Shape, more: usize) -> Result<()> {
        let capacity = (self.tokens.len() + more).next_multiple_of(GROWTH_TOKENS);
        if self.layers.is_empty() {
            self.layers = (0..shape.layers)
                .map(|_| Ok([blank(shape, capacity)?, blank(shape, capacity)?]))
                .collect::<Result<_>>()?;
        }
        // One at a time, so that the old and the new are never both whole in memory.
        for tensor in self.layers.iter_mut().flatten() {
            if tensor.dim(1)? < capacity {
                *tensor = copy(shape, tensor, self.tokens.len(), capacity)?;
            }
        }
        Ok(())
    }

    fn start(&self, shape: &Shape, tokens: usize) -> Result<Self> {
        let start = |tensor| copy(shape, tensor, tokens, (tokens + 1).next_multiple_of(GROWTH_TOKENS));
        let layers = self.layers.iter().map(|[keys, values]| Ok([start(keys)?, start(values)?]));
        Ok(Self { tokens: self.tokens[..tokens].to_vec(), layers: layers.collect::<Result<_>>()?, prompt_tokens: 0 })
    }

    fn bytes(&self) -> usize {
        self.layers.iter().flatten().map(|tensor| tensor.elem_count() * tensor.dtype().size_in_bytes()).sum()
    }
}

fn blank(shape: &Shape, capacity: usize) -> Result<Tensor> {
    Tensor::zeros((shape.kv_heads, capacity, shape.head_width), shape.precision.memory_type(), &Device::Cpu)
}

fn copy(shape: &Shape, old: &Tensor, tokens: usize, capacity: usize) -> Result<Tensor> {
    let new = blank(shape, capacity)?;
    if tokens > 0 {
        new.slice_set(&old.narrow(1, 0, tokens)?.contiguous()?, 1, 0)?;
    }
    Ok(new)
}

/// The memories of the latest conversations, oldest first, so that sessions which take turns each
/// find their own.
#[derive(Default)]
pub(in crate::local) struct Memories(Vec<Memory>);

impl Memories {
    /// Gives a memory of as much of the start of `tokens` as any has, and makes room for it to grow.
    pub(in crate::local) fn take(&mut self, shape: &Shape, tokens: &[u32]) -> Result<Memory> {
        let shared = |memory: &Memory| memory.tokens.iter().zip(tokens).take_while(|(a, b)| a == b).count();
        let Some((shared, index)) = self.0.iter().map(shared).zip(0..).max() else { return Ok(Memory::default()) };
        let token_bytes =
            2 * shape.layers * shape.kv_heads * shape.head_width * shape.precision.memory_type().size_in_bytes();
        let needed = (tokens.len() + GROWTH_TOKENS) * token_bytes;
        // A memory that parts from these tokens before its prompt's end is another conversation,
        // perhaps under the same instructions. A later parting is a reply that the template rewords.
        let memory = if shared < self.0[index].prompt_tokens && self.0[index].bytes() + needed <= MAX_BYTES {
            self.0[index].start(shape, shared)?
        } else {
            let mut memory = self.0.remove(index);
            memory.tokens.truncate(shared);
            memory
        };
        let room = MAX_BYTES.saturating_sub(needed.max(memory.bytes()));
        while self.0.len() >= MAX_MEMORIES || self.0.iter().map(Memory::bytes).sum::<usize>() > room {
            self.0.remove(0);
        }
        Ok(memory)
    }

    pub(in crate::local) fn keep(&mut self, mut memory: Memory, prompt_tokens: usize) {
        memory.prompt_tokens = prompt_tokens.min(memory.tokens.len());
        self.0.push(memory);
    }
}
