//! A matrix as rows of candle's quantized blocks.

use std::{borrow::Cow, slice};

use candle_core::quantized::k_quants::{BlockQ4K, BlockQ6K, BlockQ8_0};
use candle_core::quantized::{GgmlType, QStorage, QTensor};
use candle_core::{Device, Result, Tensor, bail};
use rayon::prelude::*;

/// Enough work to be worth handing to another thread.
const ROWS_PER_TASK: usize = 64;

/// A block that is only numbers, in `repr(C)` with no padding, so that any bytes are a valid one.
/// [`Blocks::bytes`] and [`Blocks::bytes_mut`] rely on that.
pub(super) trait Plain: GgmlType + 'static {}

impl Plain for f32 {}
impl Plain for BlockQ4K {}
impl Plain for BlockQ6K {}
impl Plain for BlockQ8_0 {}

/// A matrix of weights as (output, input), in any format.
pub(super) trait Matrix: Send + Sync {
    /// These rows, widened to floats.
    fn rows(&self, indices: &[u32]) -> Result<Tensor>;

    /// Applies the matrix, as it lies, to each row of `x`.
    fn apply(&self, x: &Tensor) -> Result<Tensor>;

    /// A copy for candle's own products.
    fn to_candle(&self) -> Result<QTensor>;
}

pub(super) struct Blocks<T> {
    blocks: Vec<T>,
    outputs: usize,
    inputs: usize,
}

impl<T: Plain> Blocks<T> {
    pub(super) fn zeros(outputs: usize, inputs: usize) -> Self {
        Self { blocks: vec![T::zeros(); outputs * inputs / T::BLCK_SIZE], outputs, inputs }
    }

    pub(super) fn blocks_mut(&mut self) -> &mut [T] {
        &mut self.blocks
    }

    #[expect(unsafe_code, reason = "candle keeps the fields of its blocks private, and gives no view of their bytes")]
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the range is the vector's own, and a `Plain` block has no padding.
        unsafe { slice::from_raw_parts(self.blocks.as_ptr().cast(), size_of_val(self.blocks.as_slice())) }
    }

    #[expect(unsafe_code, reason = "as for `bytes`")]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        let length = size_of_val(self.blocks.as_slice());
        // SAFETY: the range is the vector's own, and any bytes are a valid `Plain` block.
        unsafe { slice::from_raw_parts_mut(self.blocks.as_mut_ptr().cast(), length) }
    }

    fn row_blocks(&self) -> usize {
        self.inputs / T::BLCK_SIZE
    }
}

impl<T: Plain> Matrix for Blocks<T> {
    fn rows(&self, indices: &[u32]) -> Result<Tensor> {
        let mut values = vec![0.0; indices.len() * self.inputs];
        for (values, &index) in values.chunks_mut(self.inputs).zip(indices) {
            let Some(row) = self.blocks.chunks(self.row_blocks()).nth(index as usize) else {
                bail!("its tokenizer gave the token {index}, which its weights lack")
            };
            T::to_float(row, values);
        }
        Tensor::from_vec(values, (indices.len(), self.inputs), &Device::Cpu)
    }

    /// Writing a reply is almost all this. Candle's own parallel form of it spins while it waits for
    /// its threads, and is many times slower when another program wants a core.
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let (tokens, inputs, row_blocks) = (x.dim(0)?, self.inputs, self.row_blocks());
        let mut rounded = vec![T::VecDotType::zeros(); tokens * row_blocks];
        T::VecDotType::from_float(&x.flatten_all()?.to_vec1()?, &mut rounded);
        let rounded: Vec<_> = rounded.chunks(row_blocks).collect();

        let mut product = vec![0.0; self.outputs * tokens];
        let tasks = product.par_chunks_mut(ROWS_PER_TASK * tokens);
        tasks.zip(self.blocks.par_chunks(ROWS_PER_TASK * row_blocks)).for_each(|(product, mut rows)| {
            // A host's debug build does not optimise this crate, and there iterators cost as much as the products.
            let (rounded, mut at) = (rounded.as_slice(), 0);
            while at < product.len() {
                let (row, mut token);
                ((row, rows), token) = (rows.split_at(row_blocks), 0);
                while token < tokens {
                    product[at] = T::vec_dot(inputs, row, rounded[token]);
                    (at, token) = (at + 1, token + 1);
                }
            }
        });
        Tensor::from_vec(product, (self.outputs, tokens), &Device::Cpu)?.t()?.contiguous()
    }

    fn to_candle(&self) -> Result<QTensor> {
        let storage = QStorage::from_data(Cow::Borrowed(self.bytes()), &Device::Cpu, T::DTYPE)?;
        QTensor::new(storage, (self.outputs, self.inputs))
    }
}
