//! Finding things by a phrase.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use buffaly_core::{Error, ErrorKind, Result, search::Embedder};
use rust_stemmers::{Algorithm, Stemmer};

/// How long a search waits for vectors. Those that were made stay cached, so the next search gets further.
const PATIENCE: Duration = Duration::from_secs(20);
const BATCH: usize = 16;
const MAX_CACHED: usize = 20_000;
/// Of a text or a query, only this many characters count.
const MAX_CHARS: usize = 1024;
/// What matching every word adds to a cosine.
const KEYWORD_WEIGHT: f32 = 0.3;
const FILLERS: &[&str] = &[
    "a", "an", "and", "are", "as", "at", "be", "by", "do", "for", "from", "how", "i", "in", "is", "it", "its", "me",
    "my", "of", "on", "or", "our", "s", "that", "the", "this", "to", "we", "what", "with", "who", "which", "where",
    "when", "was", "you", "can", "please",
];

type Vector = Arc<[f32]>;

/// Ranks things by how well their names and phrases fit a query: by keywords, and by meaning if it has an embedder.
///
/// Clones share one cache of vectors. If the embedder fails or takes more than 20 seconds, keywords alone decide.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Matcher {{ embedder: {:?} }}", self.embedder.as_ref().map(|embedder| embedder.id()))]
pub struct Matcher {
    embedder: Option<Arc<dyn Embedder>>,
    cache: Arc<Mutex<HashMap<String, Vector>>>,
}

/// How well one candidate fits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Match {
    /// Its position among the candidates.
    pub index: usize,
    /// From 0, with no word in common, to 1, where one of its texts has the query's words and no others.
    pub keywords: f32,
    /// The cosine of its nearest text, if an embedder answered. The range of cosines differs between models.
    pub meaning: Option<f32>,
}

impl Match {
    fn score(&self) -> f32 {
        self.meaning.unwrap_or(0.0).max(0.0) + KEYWORD_WEIGHT * self.keywords
    }
}

impl Matcher {
    /// Matches by keywords.
    pub fn new() -> Self {
        Self::default()
    }

    /// Matches by meaning as well.
    pub fn with_embedder(embedder: impl Embedder) -> Self {
        Self { embedder: Some(Arc::new(embedder)), cache: Arc::default() }
    }

    /// The candidates that fit at all, best first. Each is given as its texts: a name, phrases, a description.
    ///
    /// By meaning nearly everything fits a little, so take the first few.
    pub async fn rank(&self, query: &str, candidates: &[Vec<String>]) -> Vec<Match> {
        let query = head(query);
        if query.trim().is_empty() || candidates.is_empty() {
            return Vec::new();
        }
        let meanings = match &self.embedder {
            Some(embedder) => {
                let late = |_| Err(Error::new(ErrorKind::Timeout, "the embedder is slow"));
                let meanings = tokio::time::timeout(PATIENCE, self.meanings(&**embedder, query, candidates)).await;
                meanings.unwrap_or_else(late).inspect_err(|error| tracing::warn!(%error, "matching by keywords")).ok()
            }
            None => None,
        };
        let scores = keywords(query, candidates).into_iter().enumerate();
        let all = scores.map(|(index, keywords)| {
            let meaning = meanings.as_ref().and_then(|all| all.get(index).copied());
            Match { index, keywords, meaning }
        });
        let mut matches: Vec<_> = all.filter(|found| found.score() > 0.0).collect();
        matches.sort_by(|a, b| b.score().total_cmp(&a.score()));
        matches
    }

    /// The positions of the candidates that a message speaks of, best first. Unlike a ranking, it is often empty.
    ///
    /// The message must have all the words of one of a candidate's texts, or at least two that make up half of that
    /// text or of the message, or be a short question with a word in common.
    pub fn mentioned_in(message: &str, candidates: &[Vec<String>]) -> Vec<usize> {
        let said = if candidates.is_empty() { BTreeSet::new() } else { words(message) };
        let is_short_question = said.len() <= 2 && message.trim_end().ends_with('?');
        let fit = |text: &String| {
            let own = words(head(text));
            let shared = own.intersection(&said).count();
            let is_enough = shared >= 2 && 2 * shared >= own.len().min(said.len());
            if is_enough || shared == own.len() || is_short_question { shared } else { 0 }
        };
        let fits = candidates.iter().map(|texts| texts.iter().map(fit).max().unwrap_or(0));
        let mut mentioned: Vec<_> = fits.enumerate().filter(|(_, shared)| *shared > 0).collect();
        mentioned.sort_by_key(|(_, shared)| std::cmp::Reverse(*shared));
        mentioned.into_iter().map(|(index, _)| index).collect()
    }

    async fn meanings(&self, embedder: &dyn Embedder, query: &str, candidates: &[Vec<String>]) -> Result<Vec<f32>> {
        let malformed = || Error::new(ErrorKind::Protocol, "the embedder's vectors are malformed");
        let query = unit(embedder.embed_query(query).await?).ok_or_else(malformed)?;
        let texts: BTreeSet<&str> = candidates.iter().flatten().map(|text| head(text)).collect();
        let (mut vectors, mut missing) = (HashMap::new(), Vec::new());
        for text in texts.into_iter().filter(|text| !text.trim().is_empty()) {
            match self.cache().get(text).filter(|vector| vector.len() == query.len()) {
                Some(vector) => drop(vectors.insert(text, Arc::clone(vector))),
                None => missing.push(text),
            }
        }
        for batch in missing.chunks(BATCH) {
            let made = embedder.embed(&batch.iter().map(|text| (*text).to_owned()).collect::<Vec<_>>()).await?;
            if made.len() != batch.len() {
                return Err(malformed());
            }
            let mut cache = self.cache();
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            for (text, vector) in batch.iter().zip(made) {
                let vector = unit(vector).filter(|vector| vector.len() == query.len()).ok_or_else(malformed)?;
                cache.insert((*text).to_owned(), Arc::clone(&vector));
                vectors.insert(text, vector);
            }
        }
        let cosine = |vector: &Vector| vector.iter().zip(query.iter()).map(|(a, b)| a * b).sum::<f32>();
        let nearest = |texts: &Vec<String>| {
            texts.iter().filter_map(|text| vectors.get(head(text))).map(cosine).fold(0.0, f32::max)
        };
        Ok(candidates.iter().map(nearest).collect())
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<String, Vector>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn head(text: &str) -> &str {
    text.char_indices().nth(MAX_CHARS).map_or(text, |(end, _)| &text[..end])
}

fn unit(vector: Vec<f32>) -> Option<Vector> {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    let is_sound = !vector.is_empty() && vector.iter().all(|x| x.is_finite());
    is_sound.then(|| vector.into_iter().map(|x| x / length).collect())
}

/// For each candidate, the share of the query that it has, rare words counting most. A close text adds to that.
fn keywords(query: &str, candidates: &[Vec<String>]) -> Vec<f32> {
    let wanted = words(query);
    let all: Vec<Vec<_>> =
        candidates.iter().map(|texts| texts.iter().map(|text| words(head(text))).collect()).collect();
    let has = |texts: &[BTreeSet<String>], word: &String| texts.iter().any(|text| text.contains(word));
    let rarity =
        |word| (1.0 + all.len() as f32 / (1 + all.iter().filter(|texts| has(texts, word)).count()) as f32).ln();
    let weights: Vec<_> = wanted.iter().map(|word| (word, rarity(word))).collect();
    let total = weights.iter().map(|(_, weight)| weight).sum::<f32>().max(f32::MIN_POSITIVE);
    let overlap =
        |text: &BTreeSet<String>| text.intersection(&wanted).count() as f32 / text.union(&wanted).count().max(1) as f32;
    let score = |texts: &Vec<BTreeSet<String>>| {
        let share = weights.iter().filter(|(word, _)| has(texts, word)).map(|(_, weight)| weight).sum::<f32>() / total;
        share * (1.0 + texts.iter().map(overlap).fold(0.0, f32::max)) / 2.0
    };
    all.iter().map(score).collect()
}

/// The stems of a text's words, or of its fillers if it has nothing else. Scores are shares of words, so a word gives
/// one stem, where a search index would give several terms.
fn words(text: &str) -> BTreeSet<String> {
    let (stemmer, spaced) = (Stemmer::create(Algorithm::English), spaced(text));
    let (fillers, others): (Vec<_>, Vec<_>) = spaced.split_whitespace().partition(|word| FILLERS.contains(word));
    let words = if others.is_empty() { fillers } else { others };
    words.into_iter().map(|word| stemmer.stem(word).into_owned()).collect()
}

/// Lower-case words with spaces between: `ToListPRs` and `to_list_prs` both give `to list prs`.
pub(crate) fn spaced(text: &str) -> String {
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in text.chars() {
        // Chinese and Japanese put no spaces between words, so each character counts as one.
        let stands_alone = |letter: char| ('\u{2E80}'..='\u{9FFF}').contains(&letter);
        let starts_word = !last.is_alphanumeric() || last.is_lowercase() && letter.is_uppercase();
        if letter.is_alphanumeric() {
            if !spaced.is_empty() && (starts_word || stands_alone(letter) || stands_alone(last)) {
                spaced.push(' ');
            }
            spaced.extend(letter.to_lowercase());
        }
        last = letter;
    }
    spaced
}
