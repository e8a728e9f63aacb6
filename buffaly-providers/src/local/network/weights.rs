//! Reads tensors from safetensors files, and quantizes them.
//!
//! They are read a slab at a time, so loading takes little more memory than the result. Mapping the
//! files would crash the process if one were changed.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use buffaly_core::{Error, ErrorKind, Result};
use candle_core::quantized::GgmlDType;
use candle_core::quantized::k_quants::{BlockQ4K, BlockQ6K, BlockQ8_0};
use candle_core::{DType, Device, Tensor};
use rayon::prelude::*;
use safetensors::{Dtype, tensor::Metadata};

use super::blocks::{Blocks, Matrix, Plain};
use super::precision::{Precision, Role};
use super::shelf::Shelf;
use crate::local::fault::{damaged, disk, internal, invalid};
use crate::local::folder::{CONFIG, Folder};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// A multiple of every block's size.
const SLAB_VALUES: usize = 1 << 17;

pub(super) struct Weights {
    shards: Vec<Shard>,
    precision: Precision,
    shelf: Option<Shelf>,
}

struct Shard {
    path: PathBuf,
    file: Mutex<File>,
    tensors: Metadata,
    data_start: u64,
}

/// Where a tensor of the expected shape lies.
struct Stored<'a> {
    shard: &'a Shard,
    dtype: DType,
    start: u64,
}

impl Weights {
    /// Quantized matrices are kept under `cache`.
    pub(super) fn open(folder: &Folder, precision: Precision, cache: Option<&Path>) -> Result<Self> {
        let shards = folder.weight_files()?.into_iter().map(|name| Shard::open(folder.path(&name)));
        let shards = shards.collect::<Result<Vec<_>>>()?;
        let shelf = cache.and_then(|cache| Shelf::open(cache, shards.iter().map(|shard| &*shard.path)).ok());
        Ok(Self { shards, precision, shelf })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.shards.iter().any(|shard| shard.tensors.info(name).is_some())
    }

    pub(super) fn vector(&self, name: &str, length: usize) -> Result<Tensor> {
        self.find(name, &[length])?.values(0, length)
    }

    pub(super) fn matrix(&self, name: &str, role: Role, outputs: usize, inputs: usize) -> Result<Arc<dyn Matrix>> {
        Ok(match self.precision.format(role, inputs) {
            GgmlDType::Q4K => Arc::new(self.blocks::<BlockQ4K>(name, outputs, inputs)?),
            GgmlDType::Q6K => Arc::new(self.blocks::<BlockQ6K>(name, outputs, inputs)?),
            GgmlDType::Q8_0 => Arc::new(self.blocks::<BlockQ8_0>(name, outputs, inputs)?),
            _ => Arc::new(self.blocks::<f32>(name, outputs, inputs)?),
        })
    }

    fn blocks<T: Plain>(&self, name: &str, outputs: usize, inputs: usize) -> Result<Blocks<T>> {
        let stored = self.find(name, &[outputs, inputs])?;
        let mut matrix = Blocks::<T>::zeros(outputs, inputs);
        let (shelf, label) =
            (self.shelf.as_ref().filter(|_| T::DTYPE != GgmlDType::F32), format!("{name}.{:?}", T::DTYPE));
        if shelf.is_some_and(|shelf| shelf.read(&label, matrix.bytes_mut()).is_ok()) {
            return Ok(matrix);
        }
        matrix.blocks_mut().par_chunks_mut(SLAB_VALUES / T::BLCK_SIZE).enumerate().try_for_each(|(slab, blocks)| {
            let values = stored.values(slab * SLAB_VALUES, blocks.len() * T::BLCK_SIZE)?;
            values.to_vec1().map(|values| T::from_float(&values, blocks)).map_err(internal)
        })?;
        if let Some(shelf) = shelf {
            shelf.write(&label, matrix.bytes());
        }
        Ok(matrix)
    }

    fn find(&self, name: &str, shape: &[usize]) -> Result<Stored<'_>> {
        let Some((shard, info)) = self.shards.iter().find_map(|shard| Some((shard, shard.tensors.info(name)?))) else {
            let reason = format!("its weights lack `{name}`, which its {CONFIG} calls for; get a fresh copy of both");
            return Err(Error::new(ErrorKind::Corrupt, reason));
        };
        let dtype = match info.dtype {
            Dtype::BF16 => DType::BF16,
            Dtype::F16 => DType::F16,
            Dtype::F32 => DType::F32,
            other => return Err(invalid(format!("`{name}` is {other:?}; only BF16, F16 and F32 weights can be read"))),
        };
        if info.shape != shape {
            return Err(damaged(&shard.path, format!("`{name}` is {:?}, but {CONFIG} says {shape:?}", info.shape)));
        }
        Ok(Stored { shard, dtype, start: shard.data_start + info.data_offsets.0 as u64 })
    }
}

impl Stored<'_> {
    /// A run of its values, as `f32`.
    fn values(&self, first: usize, count: usize) -> Result<Tensor> {
        let size = self.dtype.size_in_bytes();
        let mut bytes = vec![0; count * size];
        let mut file = self.shard.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.start + (first * size) as u64))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(|error| disk("read", &self.shard.path, error))?;
        drop(file);
        let values = Tensor::from_raw_buffer(&bytes, self.dtype, &[count], &Device::Cpu).map_err(internal)?;
        values.to_dtype(DType::F32).map_err(internal)
    }
}

impl Shard {
    fn open(path: PathBuf) -> Result<Self> {
        let mut file = File::open(&path).map_err(|error| disk("read", &path, error))?;
        let size = file.metadata().map_err(|error| disk("read", &path, error))?.len();
        let mut length = [0; 8];
        file.read_exact(&mut length).map_err(|error| damaged(&path, error))?;
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER_BYTES.min(size) {
            return Err(damaged(&path, "it is not in the safetensors format, and may be a Git LFS pointer"));
        }
        let mut header = vec![0; length as usize];
        file.read_exact(&mut header).map_err(|error| damaged(&path, error))?;
        // Parsing checks that the tensors lie end to end, each as long as its shape says.
        let tensors: Metadata = serde_json::from_slice(&header).map_err(|error| damaged(&path, error))?;
        let data_start = 8 + length;
        let expected = data_start.saturating_add(tensors.data_len() as u64);
        if size != expected {
            return Err(damaged(&path, format!("it has {size} bytes instead of {expected}")));
        }
        Ok(Self { path, file: Mutex::new(file), tensors, data_start })
    }
}
