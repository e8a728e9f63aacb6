// Finding a query's words in a text. The server says which passage matched, but not where in it.

/** @typedef {{start: number, end: number, folded: string}} Word */

/** Scripts without spaces are taken a character at a time. */
const DENSE = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}`;
const WORD = new RegExp(String.raw`[${DENSE}]|(?:(?![${DENSE}])[\p{L}\p{N}\p{M}])+`, "gu");
const STOP_WORDS = new Set(
  "a an and are as at be by did do for from how i in is it of on or s that the to was we what when why with".split(" "),
);
/** How many words apart a query's words may be and still count as one match. */
const REACH = 20;

/**
 * @param {string} text
 * @returns {Word[]}
 */
export function wordsOf(text) {
  return [...text.matchAll(WORD)].map(({ 0: word, index }) => ({
    start: index,
    end: index + word.length,
    folded: word
      .normalize("NFKD")
      .replace(/[\u0300-\u036f]/g, "")
      .toLowerCase(),
  }));
}

/**
 * Roughly the server's English stemming, so that "queries" marks "query".
 * @param {string} word
 */
const stem = (word) => word.replace(/(?<=\p{L}{3})(ies|ied|ing|ed|es|ly|[esy])$/u, "").replace(/(?<=..)(\D)\1$/, "$1");

/**
 * Gives a function that tells which of the query's words a word matches, or -1.
 * @param {string} query
 * @returns {(word: Word) => number}
 */
export function matcher(query) {
  const all = wordsOf(query).map((word) => word.folded);
  const strong = all.filter((word) => !STOP_WORDS.has(word));
  const terms = (strong.length ? strong : all).map(stem);
  return ({ folded }) => {
    const own = stem(folded);
    // A longer term also matches within a word, as in camel case.
    return terms.findIndex((term) => term === own || (term.length > 3 && folded.includes(term)));
  };
}

/**
 * The index of the word from which the most of a query's words follow most closely, or -1 if none matches.
 * @param {Word[]} words
 * @param {string} query
 */
export function bestMatch(words, query) {
  const terms = words.map(matcher(query));
  let best = { index: -1, score: 0 };
  for (const [index, term] of terms.entries()) {
    if (term < 0) continue;
    const near = terms.slice(index, index + REACH);
    const distinct = [...new Set(near)].filter((other) => other >= 0);
    const score = distinct.length * REACH - Math.max(...distinct.map((other) => near.indexOf(other)));
    if (score > best.score) best = { index, score };
  }
  return best.index;
}

/**
 * Where a quote lies among words, and what share of it is there. Words are compared, and not characters, because
 * the quote is source text and the page shows it rendered.
 * @param {Word[]} quote
 * @param {Word[]} words
 */
export function align(quote, words) {
  const places = Map.groupBy(quote.keys(), (index) => quote[index].folded);
  /** @type {Map<number, number>} */
  const votes = new Map();
  let best = { start: 0, count: 0 };
  for (const [index, word] of words.entries()) {
    for (const place of places.get(word.folded) ?? []) {
      const start = index - place;
      const count = (votes.get(start) ?? 0) + 1;
      votes.set(start, count);
      if (count > best.count) best = { start, count };
    }
  }
  return { start: Math.max(0, best.start), end: best.start + quote.length, share: best.count / (quote.length || 1) };
}
