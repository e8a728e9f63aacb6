//! Weights in 4 and 8 bits, and their copy on disk.

use std::{fs, path::PathBuf};

use buffaly_providers::{Local, local::Precision};
use serde_json::json;
use tempfile::TempDir;

use super::models::Model;
use super::{ask, capped, offline, request, text};

const PROMPTS: usize = 24;

fn provider(precision: Precision, cache: &TempDir) -> Local {
    offline().precision(precision).cache(cache.path())
}

/// The first letter of the reply to each of some random prompts. By chance, about one in 52 would agree.
async fn letters(local: &Local, model: &Model, prompt_tokens: usize) -> Vec<String> {
    let (mut random, mut letters) = (fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..PROMPTS {
        let prompt: String = (0..prompt_tokens).map(|_| random.alphanumeric()).collect();
        letters.push(text(&ask(local, capped(request(model.name(), &prompt), 1)).await.unwrap()));
    }
    letters
}

fn shelved(cache: &TempDir) -> Vec<PathBuf> {
    let folders = fs::read_dir(cache.path().join("buffaly-quantized")).unwrap().map(|folder| folder.unwrap().path());
    folders.flat_map(|folder| fs::read_dir(folder).unwrap()).map(|file| file.unwrap().path()).collect()
}

#[tokio::test]
async fn quantized_weights_mostly_choose_what_exact_ones_do() {
    let (model, cache) = (Model::wide(1), TempDir::new().unwrap());
    // One token, a few, and enough to be read through tiled weights.
    for tokens in [1, 5, 45] {
        let exact = letters(&provider(Precision::Full, &cache), &model, tokens).await;
        assert!(exact.iter().any(|letter| *letter != exact[0]));
        for (precision, least) in [(Precision::EightBit, PROMPTS * 5 / 6), (Precision::FourBit, PROMPTS / 2)] {
            let rounded = letters(&provider(precision, &cache), &model, tokens).await;
            let same = exact.iter().zip(&rounded).filter(|(a, b)| a == b).count();
            assert!(same >= least, "{precision:?} at {tokens} tokens: {exact:?} {rounded:?}");
        }
    }
}

#[tokio::test]
async fn a_model_is_quantized_once_and_again_if_its_weights_or_the_copy_change() {
    let (model, cache) = (Model::wide(1), TempDir::new().unwrap());
    let replies = async |cache| letters(&provider(Precision::FourBit, cache), &model, 2).await;
    let written = || shelved(&cache).iter().map(|file| fs::metadata(file).unwrap().modified().unwrap()).max();
    let (first, when) = (replies(&cache).await, written());
    assert_eq!((replies(&cache).await, written()), (first.clone(), when));

    for file in shelved(&cache) {
        let whole = fs::read(&file).unwrap();
        fs::write(&file, &whole[..whole.len() / 2]).unwrap();
    }
    assert_eq!(replies(&cache).await, first);

    model.write("model.safetensors", fs::read(Model::wide(2).path("model.safetensors")).unwrap());
    let (second, empty) = (replies(&cache).await, TempDir::new().unwrap());
    assert!(second != first && second == replies(&empty).await);
}

#[tokio::test]
async fn a_cache_that_cannot_be_written_only_costs_time() {
    let model = Model::wide(1);
    offline().precision(Precision::FourBit).cache(model.path("config.json")).load(model.name()).await.unwrap();
}

#[tokio::test]
async fn a_models_size_decides_its_precision_unless_the_host_does() {
    let model = Model::wide(1);
    let bytes = async |local: Local| local.inspect(model.name()).await.unwrap().memory_bytes;
    for (layers, precision, bits) in
        [(1000, Precision::Full, 32..33), (3000, Precision::EightBit, 8..9), (13_000, Precision::FourBit, 4..6)]
    {
        model.set("config.json", "num_hidden_layers", json!(layers));
        let (chosen, full) = (bytes(offline()).await, bytes(offline().precision(Precision::Full)).await);
        assert_eq!(chosen, bytes(offline().precision(precision)).await);
        assert!(bits.contains(&(chosen * 32 / full)), "{precision:?}: {chosen} of {full}");
    }
}
