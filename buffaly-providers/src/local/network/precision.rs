//! How exactly weights are held in memory.

use candle_core::{DType, quantized::GgmlDType};

/// Small models lose most by rounding, and have least to save.
const MAX_FULL_WEIGHTS: f64 = 250e6;
const MAX_EIGHT_BIT_WEIGHTS: f64 = 1e9;

/// How exactly a model's weights are held in memory. Fewer bits take less room and write faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// 32-bit floats, which lose nothing.
    Full,
    /// About 8.5 bits for each weight.
    EightBit,
    /// About 4.7 bits for each weight.
    FourBit,
}

/// How much a matrix's rounding errors show in the replies.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// The embeddings, the output layer and attention's values.
    Sensitive,
    Ordinary,
}

impl Precision {
    pub(super) fn for_weights(count: f64) -> Self {
        match count {
            ..=MAX_FULL_WEIGHTS => Self::Full,
            ..=MAX_EIGHT_BIT_WEIGHTS => Self::EightBit,
            _ => Self::FourBit,
        }
    }

    /// A matrix whose rows are not a whole number of blocks gets the next finer format.
    pub(super) fn format(self, role: Role, row_length: usize) -> GgmlDType {
        let formats: &[_] = match (self, role) {
            (Self::Full, _) => &[],
            (Self::EightBit, _) => &[GgmlDType::Q8_0],
            (Self::FourBit, Role::Sensitive) => &[GgmlDType::Q6K, GgmlDType::Q8_0],
            (Self::FourBit, Role::Ordinary) => &[GgmlDType::Q4K, GgmlDType::Q8_0],
        };
        formats.iter().copied().find(|format| row_length.is_multiple_of(format.block_size())).unwrap_or(GgmlDType::F32)
    }

    /// The type of the KV cache. Models are trained in BF16, and candle widens it far faster than F16.
    pub(super) fn memory_type(self) -> DType {
        if self == Self::Full { DType::F32 } else { DType::BF16 }
    }
}
