//! Gives passages their vectors.

use std::time::Duration;

use buffaly_core::{
    Error, ErrorKind, Result, SessionId,
    search::{AddVectors, Embedder, Passage, PassageId, Volume},
};
use tokio::time::Instant;

use super::{Progress, has_passed};
use crate::{Caveat, lock, semdb::Parts};

const BATCH_PASSAGES: u32 = 64;
/// Further into one text, passages are found by keyword alone: one huge log would take hours.
const MAX_OFFSET: u32 = 64 << 10;
/// How long an embedder that failed is left alone.
const OUTAGE: Duration = Duration::from_secs(30);

impl Parts {
    /// Embeds what these volumes lack, the shortest backlog first, and says what is left.
    pub(crate) async fn embed(&self, volumes: &mut [Volume], deadline: Option<Instant>) -> Result<Option<Caveat>> {
        let Some(embedder) = self.embedder.as_deref() else { return Ok(None) };
        let next = |volume: &Volume| if volume.embedder == embedder.id() { volume.embedded } else { 0 };
        let left = |volume: &Volume| u64::from(volume.passages.saturating_sub(next(volume)));
        let mut behind: Vec<_> = volumes.iter_mut().filter(|volume| left(volume) > 0).collect();
        behind.sort_by_key(|volume| left(volume));
        let (mut done, total) = (0, behind.iter().map(|volume| left(volume)).sum());
        for volume in behind {
            while left(volume) > 0 {
                if has_passed(deadline) {
                    return Ok(Some(Caveat::Unembedded(total - done)));
                }
                let (from, before) = (next(volume), left(volume));
                let numbers = from..volume.passages.min(from.saturating_add(BATCH_PASSAGES));
                let ids: Vec<_> = numbers.map(|number| PassageId { volume: volume.id, number }).collect();
                let passages: Vec<_> = self.index.read(&ids).await?.into_iter().map(|(_, passage)| passage).collect();
                if passages.len() == ids.len() {
                    let (SessionId { tenant, key }, made) = (&volume.session, vectors(embedder, &passages));
                    let vectors = match self.source.charging(tenant, Some(key), self.unless_down(made)).await {
                        Ok(vectors) => vectors,
                        Err(error) => return Ok(Some(Caveat::EmbedderFailed(error))),
                    };
                    match self.index.add_vectors(AddVectors::new(volume.id, embedder.id(), from, vectors)).await {
                        Err(error) if error.kind() == ErrorKind::Conflict => self.look_again(volume, from).await?,
                        Err(error) => return Err(error),
                        Ok(()) => (volume.embedder, volume.embedded) = (embedder.id().into(), from + ids.len() as u32),
                    }
                } else {
                    volume.passages = 0;
                }
                done += before.saturating_sub(left(volume));
                (self.listener)(Progress::Embedding { done, total });
            }
        }
        Ok(None)
    }

    /// Follows a rival with the same embedder, and gives up on a volume that anything else happened to.
    async fn look_again(&self, volume: &mut Volume, from: u32) -> Result<()> {
        let mut request = buffaly_core::search::Volumes::default();
        (request.tenant, request.keys) = (Some(volume.session.tenant.clone()), Some(vec![volume.session.key.clone()]));
        let is_ours = |now: &Volume| self.embedder.as_ref().is_some_and(|embedder| embedder.id() == now.embedder);
        match self.index.volumes(request).await?.pop() {
            Some(now) if now.id == volume.id && is_ours(&now) && now.embedded > from => {
                (volume.embedder, volume.embedded) = (now.embedder, now.embedded);
            }
            _ => volume.passages = 0,
        }
        Ok(())
    }

    pub(crate) async fn embed_query(&self, embedder: &dyn Embedder, query: &str) -> Result<Vec<f32>> {
        self.unless_down(async { unit(embedder.embed_query(query).await?) }).await
    }

    async fn unless_down<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let outage = lock(&self.outage).clone().filter(|(_, since)| since.elapsed() < OUTAGE);
        match outage {
            Some((error, _)) => Err(error),
            None => request.await.inspect_err(|error| *lock(&self.outage) = Some((error.clone(), Instant::now()))),
        }
    }
}

/// One vector for each passage. A passage that is passed over, or that the embedder refuses, gets zeros.
async fn vectors(embedder: &dyn Embedder, passages: &[Passage]) -> Result<Vec<Vec<f32>>> {
    let is_wanted = |passage: &&Passage| passage.offset < MAX_OFFSET;
    let is_refusal = |error: &Error| matches!(error.kind(), ErrorKind::Invalid | ErrorKind::ContextOverflow);
    let texts: Vec<_> = passages.iter().filter(is_wanted).map(|passage| passage.text.clone()).collect();
    let mut made = match if texts.is_empty() { Ok(Vec::new()) } else { embedder.embed(&texts).await } {
        Ok(made) if made.len() == texts.len() => made.into_iter().map(Some).collect(),
        Ok(made) => return Err(malformed(&format!("{} vectors for {} texts", made.len(), texts.len()))),
        Err(error) if is_refusal(&error) => Vec::new(),
        Err(error) => return Err(error),
    };
    // If the embedder refuses this too, the fault is not in the texts.
    let dimensions = match made.first() {
        Some(Some(first)) => first.len(),
        _ => unit(embedder.embed_query("text").await?)?.len(),
    };
    for text in &texts[made.len()..] {
        made.push(match embedder.embed(std::slice::from_ref(text)).await {
            Err(error) if is_refusal(&error) => None,
            one => one?.pop(),
        });
    }
    let mut made = made.into_iter();
    let vector = |passage| match is_wanted(&passage).then(|| made.next()).flatten().flatten() {
        Some(vector) if vector.len() != dimensions => Err(malformed("vectors of different lengths")),
        vector => unit(vector.unwrap_or_else(|| vec![0.0; dimensions])),
    };
    passages.iter().map(vector).collect()
}

fn unit(mut vector: Vec<f32>) -> Result<Vec<f32>> {
    let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
    if vector.is_empty() || !length.is_finite() {
        return Err(malformed("a vector that is empty or not finite"));
    }
    vector.iter_mut().for_each(|value| *value /= length.max(f32::MIN_POSITIVE));
    Ok(vector)
}

fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::Protocol, format!("the embedder gave {what}"))
}
