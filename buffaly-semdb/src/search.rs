//! One search, from its sessions to its hits.

use std::collections::{HashMap, HashSet};

use buffaly_core::{
    Error, ErrorKind, Result,
    search::{Filter, Nearest, Passage, PassageId, Scored, Terms, Volume},
    store::Listed,
};
use tokio::time::{Instant, timeout};

use crate::{Caveat, Found, Hit, Query, SemDb, Sessions, rank, semdb::Parts, text};

/// How many passages each way of matching puts forward, at least.
const CANDIDATES: usize = 200;
/// How far that is widened where the passages are of too few entries.
const MAX_CANDIDATES: usize = 12_800;
/// How many of the best are read and judged further, at least.
const FINALISTS: usize = 100;
/// How many passages of one entry count among those.
const FINALISTS_OF_AN_ENTRY: usize = 3;
const RERANKED: usize = 20;
/// Models read no more of a query than this.
const QUERY_BYTES: usize = 1000;

impl SemDb {
    /// Finds the entries of these sessions that best match a query.
    ///
    /// It fails only if the store or the index does. Anything less is a [`Caveat`].
    pub async fn search(&self, sessions: &Sessions, query: &Query) -> Result<Found> {
        self.parts.search(&sessions.list(&self.parts.source).await?, query).await
    }
}

impl Parts {
    /// The first session is searched up to its head, however far behind the index is.
    pub(crate) async fn search(&self, sessions: &[Listed], query: &Query) -> Result<Found> {
        if query.text.trim().is_empty() || query.limit == 0 {
            return Ok(Found::default());
        }
        let (volumes, deadline) = (self.volumes_of(sessions).await?, Instant::now().checked_add(self.patience));
        let (mut volumes, mut caveats) = self.read_all(sessions, volumes, deadline).await?;
        let mut filter = Filter::new(volumes.iter().map(|volume| volume.id).collect());
        (filter.kinds, filter.since, filter.until) = (query.kinds.clone(), query.times.since, query.times.until);

        let terms = text::of_query(&query.text);
        let ((by_terms, _), (by_vector, asked)) = tokio::try_join!(
            self.candidates(query.limit, |limit| self.index.by_terms(Terms::new(terms.clone(), limit), &filter)),
            self.by_meaning(query, &mut volumes, &filter, &mut caveats),
        )?;
        let (evidence, wanted) = (rank::Evidence::new(&by_terms, &by_vector, asked), FINALISTS.max(query.limit * 4));
        let (mut finalists, _) =
            self.read_first(&evidence.in_order(query.limit), wanted, FINALISTS_OF_AN_ENTRY).await?;
        finalists.retain(|(_, passage)| filter.admits(passage.kind, passage.at));
        let mut ranked = evidence.rank(&query.text, &terms, finalists);

        let mut seen = HashSet::new();
        ranked.retain(|found| seen.insert((found.id.volume, found.passage.seq)));
        caveats.extend(self.rerank(query, &mut ranked).await.err().map(Caveat::RerankerFailed));
        let keys: HashMap<_, _> = volumes.iter().map(|volume| (volume.id, &volume.session.key)).collect();
        let hits = ranked.into_iter().take(query.limit).filter_map(|found| {
            let Passage { seq, turn, at, kind, label, offset, text, .. } = found.passage;
            Some(Hit { session: (*keys.get(&found.id.volume)?).clone(), seq, turn, at, kind, label, offset, text })
        });
        Ok(Found { hits: hits.collect(), caveats })
    }

    /// Asks for more and more passages until they are of this many entries, since one long log can
    /// fill any list. Gives them, and how many it asked for.
    async fn candidates<F>(&self, entries: usize, ask: impl Fn(usize) -> F) -> Result<(Vec<Scored>, usize)>
    where
        F: Future<Output = Result<Vec<Scored>>>,
    {
        let mut limit = CANDIDATES.max(entries * 4);
        loop {
            let found = ask(limit).await?;
            let ids: Vec<_> = found.iter().map(|found| found.id).collect();
            if ids.len() < limit || limit == MAX_CANDIDATES || self.read_first(&ids, entries, 1).await?.1 >= entries {
                return Ok((found, limit));
            }
            limit = MAX_CANDIDATES.min(limit * 8);
        }
    }

    /// Reads passages in order until `wanted` of them count, where only `each` of one entry do.
    /// Gives all that it read, and how many count.
    async fn read_first(
        &self,
        mut ids: &[PassageId],
        wanted: usize,
        each: usize,
    ) -> Result<(Vec<(PassageId, Passage)>, usize)> {
        let (mut read, mut counted, mut of_entry) = (Vec::new(), 0, HashMap::<_, usize>::new());
        while counted < wanted && !ids.is_empty() {
            let (batch, rest) = ids.split_at((wanted - counted).max(read.len() - counted).min(ids.len()));
            for (id, passage) in self.index.read(batch).await? {
                let count = of_entry.entry((id.volume, passage.seq)).or_default();
                *count += 1;
                counted += usize::from(*count <= each);
                read.push((id, passage));
            }
            ids = rest;
        }
        Ok((read, counted))
    }

    async fn by_meaning(
        &self,
        query: &Query,
        volumes: &mut [Volume],
        filter: &Filter,
        caveats: &mut Vec<Caveat>,
    ) -> Result<(Vec<Scored>, usize)> {
        let Some(embedder) = self.embedder.as_deref() else {
            caveats.push(Caveat::NoEmbedder);
            return Ok(Default::default());
        };
        let Some(tenant) = volumes.first().map(|volume| &volume.session.tenant) else { return Ok(Default::default()) };
        let asked = self.within("embedder", self.embed_query(embedder, text::head(&query.text, QUERY_BYTES)));
        let vector = self.source.charging(tenant, None, asked).await;
        let Ok(vector) = vector.map_err(|error| caveats.push(Caveat::EmbedderFailed(error))) else {
            return Ok(Default::default());
        };
        // A backlog is the indexer's job. This is for the latest entries.
        let embedded = timeout(self.patience, self.embed(volumes, Instant::now().checked_add(self.patience / 5))).await;
        embedded.unwrap_or(Ok(None))?;
        let ready = |volume: &Volume| if volume.embedder == embedder.id() { volume.embedded } else { 0 };
        let left = volumes.iter().map(|volume| u64::from(volume.passages.saturating_sub(ready(volume)))).sum();
        caveats.extend((left > 0).then_some(Caveat::Unembedded(left)));
        let nearest = |limit| self.index.by_vector(Nearest::new(embedder.id(), vector.clone(), limit), filter);
        self.candidates(query.limit, nearest).await
    }

    async fn rerank(&self, query: &Query, ranked: &mut [rank::Ranked]) -> Result<()> {
        let count = ranked.len().min(RERANKED);
        let Some(reranker) = self.reranker.as_deref().filter(|_| count > 1) else { return Ok(()) };
        let texts: Vec<_> = ranked[..count].iter().map(|found| found.passage.text.clone()).collect();
        let scores = self.within("reranker", reranker.score(text::head(&query.text, QUERY_BYTES), &texts)).await?;
        if scores.len() != count || !scores.iter().all(|score| score.is_finite()) {
            return Err(Error::new(ErrorKind::Protocol, "the reranker did not give a number for each text"));
        }
        rank::blend(&mut ranked[..count], &scores);
        Ok(())
    }

    async fn within<T>(&self, who: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| Error::new(ErrorKind::Timeout, format!("the {who} was not ready within {:?}", self.patience));
        timeout(self.patience, work).await.map_err(late)?
    }
}
