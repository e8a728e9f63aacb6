//! Picks the next token from the network's scores.

use std::{cmp::Ordering, collections::HashSet};

use buffaly_core::{Result, model::RequestOptions};
use serde::Deserialize;

use super::fault::{internal, invalid};

/// How many of the likeliest tokens are tried when the first pick is not allowed.
const FIRST_BATCH: usize = 64;

/// Sampling settings, under their names in `generation_config.json`.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Sampling {
    temperature: Option<f64>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    repetition_penalty: Option<f32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Extra {
    top_k: Option<usize>,
    top_p: Option<f32>,
    repetition_penalty: Option<f32>,
    seed: Option<u64>,
}

pub(super) struct Sampler {
    temperature: f32,
    top_k: usize,
    top_p: f32,
    penalty: f32,
    random: fastrand::Rng,
}

impl Sampler {
    /// The request's settings come first, then the model's. Failing both it samples mildly, since
    /// a small model that always takes the likeliest token soon repeats itself without end.
    pub(super) fn new(model: Sampling, options: &RequestOptions) -> Result<Self> {
        let extra = Extra::deserialize(&options.extra)
            .map_err(|error| invalid(format!("it cannot take the request's extra fields: {error}")))?;
        let sampler = Self {
            temperature: options.temperature.or(model.temperature).unwrap_or(0.6) as f32,
            top_k: extra.top_k.or(model.top_k).unwrap_or(40),
            top_p: extra.top_p.or(model.top_p).unwrap_or(0.95),
            penalty: extra.repetition_penalty.or(model.repetition_penalty).unwrap_or(1.0),
            random: extra.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
        };
        if sampler.temperature >= 0.0 && (0.0..=1.0).contains(&sampler.top_p) && sampler.penalty > 0.0 {
            return Ok(sampler);
        }
        Err(invalid("the temperature must be from 0 up, top_p from 0 to 1, and repetition_penalty above 0"))
    }

    /// Picks a token that is `allowed`, or gives `None` if there is none.
    ///
    /// Most first picks are allowed, so other tokens are asked about only when one is not.
    pub(super) fn pick(
        &mut self,
        mut scores: Vec<f32>,
        earlier: &[u32],
        allowed: impl Fn(u32) -> bool,
    ) -> Result<Option<u32>> {
        self.penalise(&mut scores, earlier);
        let first = self.choose(&scores)?;
        if allowed(first) {
            return Ok(Some(first));
        }
        let mut ranked: Vec<(u32, f32)> = (0..).zip(scores.iter().copied()).collect();
        let (mut rest, mut batch_size) = (ranked.as_mut_slice(), FIRST_BATCH);
        scores.fill(f32::NEG_INFINITY);
        while !rest.is_empty() {
            if batch_size < rest.len() {
                rest.select_nth_unstable_by(batch_size, likelier);
            }
            let batch;
            (batch, rest) = rest.split_at_mut(batch_size.min(rest.len()));
            let passed: Vec<_> = batch.iter().filter(|(token, _)| allowed(*token)).collect();
            if !passed.is_empty() {
                for (token, score) in passed {
                    scores[*token as usize] = *score;
                }
                return self.choose(&scores).map(Some);
            }
            batch_size *= 4;
        }
        Ok(None)
    }

    fn penalise(&self, scores: &mut [f32], earlier: &[u32]) {
        if self.penalty != 1.0 {
            for token in earlier.iter().collect::<HashSet<_>>() {
                if let Some(score) = scores.get_mut(*token as usize) {
                    *score = if *score > 0.0 { *score / self.penalty } else { *score * self.penalty };
                }
            }
        }
    }

    fn choose(&mut self, scores: &[f32]) -> Result<u32> {
        let (mut best, mut top) = (0, f32::NEG_INFINITY);
        for (token, &score) in scores.iter().enumerate() {
            if score > top {
                (best, top) = (token as u32, score);
            }
        }
        if !top.is_finite() {
            return Err(internal("its scores are not numbers, so its weights or settings are damaged"));
        }
        Ok(if self.temperature == 0.0 { best } else { self.draw(scores, top).unwrap_or(best) })
    }

    fn draw(&mut self, scores: &[f32], top: f32) -> Option<u32> {
        // Lower scores are a billion times less likely than the top one, and not worth sorting.
        let floor = top - 21.0 * self.temperature;
        let mut candidates: Vec<(u32, f32)> = (0..).zip(scores.iter().copied()).filter(|c| c.1 >= floor).collect();
        if (1..candidates.len()).contains(&self.top_k) {
            candidates.select_nth_unstable_by(self.top_k, likelier);
            candidates.truncate(self.top_k);
        }
        candidates.sort_unstable_by(likelier);

        let mut total = 0.0;
        let running = candidates.iter().map(|(_, score)| {
            total += ((score - top) / self.temperature).exp();
            total
        });
        let running: Vec<f32> = running.collect();
        let nucleus = running.iter().find(|sum| **sum >= self.top_p * total)?;
        let point = self.random.f32() * nucleus;
        Some(candidates.get(running.partition_point(|sum| *sum <= point))?.0)
    }
}

fn likelier(a: &(u32, f32), b: &(u32, f32)) -> Ordering {
    b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
}
