//! Mixes the values of earlier tokens by how well their keys match each query.

use candle_core::{DType, Device, Result, Storage, Tensor, bail};
use candle_nn::ops::softmax_last_dim;
use rayon::prelude::*;

/// Queries that are scored together. Their scores take this many rows, each as long as the conversation.
const TOKENS_PER_TASK: usize = 32;

/// Takes queries as (token, head, value), and keys and values as (key head, position, value), whose last
/// positions are those of the queries. Gives one row for each token.
pub(super) fn attend(queries: &Tensor, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
    let ((tokens, heads, width), (kv_heads, seen, _)) = (queries.dims3()?, keys.dims3()?);
    let group = heads / kv_heads;
    let mask = (tokens > 1).then(|| mask(tokens.min(TOKENS_PER_TASK), group)).transpose()?;
    let of_head = |head: usize| {
        let (keys, values) = (keys.get(head)?.to_dtype(DType::F32)?, values.get(head)?.to_dtype(DType::F32)?);
        let of_tokens = |first: usize| {
            let count = TOKENS_PER_TASK.min(tokens - first);
            let visible = seen - tokens + first + count;
            // Query heads that share a key head become rows of one product.
            let queries = queries.narrow(0, first, count)?.narrow(1, head * group, group)?.reshape(((), width))?;
            let scores = product(&queries, &keys.narrow(0, 0, visible)?.t()?)?;
            if let Some(mask) = &mask {
                let mask = mask.narrow(0, 0, count * group)?.narrow(1, 0, count)?;
                scores.slice_set(&(scores.narrow(1, visible - count, count)? + mask)?, 1, visible - count)?;
            }
            product(&softmax_last_dim(&scores)?, &values.narrow(0, 0, visible)?)?.reshape((count, ()))
        };
        let parts = (0..tokens).into_par_iter().step_by(TOKENS_PER_TASK).map(of_tokens);
        Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)
    };
    Tensor::cat(&(0..kv_heads).into_par_iter().map(of_head).collect::<Result<Vec<_>>>()?, 1)
}

/// Hides later tokens from earlier ones, in `group` rows for each token.
fn mask(tokens: usize, group: usize) -> Result<Tensor> {
    let mut mask = vec![0.0; tokens * group * tokens];
    for (row, scores) in mask.chunks_mut(tokens).enumerate() {
        scores[row / group + 1..].fill(f32::NEG_INFINITY);
    }
    Tensor::from_vec(mask, (tokens * group, tokens), &Device::Cpu)
}

/// A matrix product on this thread.
#[expect(unsafe_code, reason = "`Tensor::matmul` calls the same function, but on Linux first parses `/proc/cpuinfo`")]
fn product(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    let ((rows, inner), (right_rows, columns)) = (left.dims2()?, right.dims2()?);
    let ((left, left_at), (right, right_at)) = (left.storage_and_layout(), right.storage_and_layout());
    let (Storage::Cpu(left), Storage::Cpu(right)) = (&*left, &*right) else { bail!("a matrix is not in main memory") };
    if inner != right_rows {
        bail!("a matrix of {inner} columns met one of {right_rows} rows");
    }
    let left = &left.as_slice::<f32>()?[left_at.start_offset()..];
    let right = &right.as_slice::<f32>()?[right_at.start_offset()..];
    let [left_step, right_step] = [left_at, right_at].map(|at| [at.stride()[0] as isize, at.stride()[1] as isize]);
    let mut result = vec![0_f32; rows * columns];
    // SAFETY: the sizes and strides are the tensors' own, so they stay within storage that is locked for
    // reading, and `result` has a place for each of its rows and columns.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, columns, inner,
            result.as_mut_ptr(), 1, columns as isize, false,
            left.as_ptr(), left_step[1], left_step[0],
            right.as_ptr(), right_step[1], right_step[0],
            0.0, 1.0, false, false, false, gemm::Parallelism::None,
        );
    };
    Tensor::from_vec(result, (rows, columns), &Device::Cpu)
}
