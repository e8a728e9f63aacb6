//! A matrix of weights, applied to one row for each token.

use std::sync::Arc;

use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Result, Tensor};

use super::blocks::Matrix;

/// From this many tokens on, a tiled copy of the weights saves more time than it takes to make.
const BULK_TOKENS: usize = 40;
/// The fewest tokens for which candle tiles every format, on every processor.
const TILING_TOKENS: usize = 4;

pub(super) struct Projection {
    pub(super) weight: Arc<dyn Matrix>,
    pub(super) bias: Option<Tensor>,
}

/// A projection in the form that suits one step.
///
/// Candle's fastest products need the weights in tiles, which it keeps beside them for as long as
/// they live. That would more than double a model's memory, so only one layer is tiled at a time.
pub(super) struct Prepared<'a> {
    form: Form<'a>,
    bias: Option<&'a Tensor>,
}

enum Form<'a> {
    AsStored(&'a dyn Matrix),
    Tiled(QTensor),
    Floats(Tensor),
}

impl Projection {
    pub(super) fn prepare(&self, tokens: usize) -> Result<Prepared<'_>> {
        let form = if tokens < BULK_TOKENS { Form::AsStored(&*self.weight) } else { bulk(self.weight.to_candle()?)? };
        Ok(Prepared { form, bias: self.bias.as_ref() })
    }
}

fn bulk(weight: QTensor) -> Result<Form<'static>> {
    if weight.dtype() == GgmlDType::F32 {
        return weight.dequantize(&Device::Cpu).map(Form::Floats);
    }
    // Candle makes the tiles at the first product, on one thread. Here, a layer's matrices do that side by side.
    Tensor::zeros((TILING_TOKENS, weight.shape().dim(1)?), DType::F32, &Device::Cpu)?.apply_op1_no_bwd(&weight)?;
    Ok(Form::Tiled(weight))
}

impl Prepared<'_> {
    pub(super) fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let product = match &self.form {
            Form::AsStored(weight) => weight.apply(x)?,
            Form::Tiled(weight) => x.contiguous()?.apply_op1_no_bwd(weight)?,
            Form::Floats(weight) => x.matmul(&weight.t()?)?,
        };
        match self.bias {
            Some(bias) => product.broadcast_add(bias),
            None => Ok(product),
        }
    }
}
