// Marking what a search found, in the page's own text.

import { h } from "./dom.js";
import { align, bestMatch, matcher, wordsOf } from "./words.js";

/** @import {Word} from "./words.js" */
/** @typedef {Word & {node: Text}} ShownWord */

/** A text with less of a quote's words than this is some other text. */
const MIN_SHARE = 0.6;

/**
 * Marks a query's words in an element.
 * @param {HTMLElement} element
 * @param {string} query
 */
export function markWords(element, query) {
  const termOf = matcher(query);
  wrap(shownWords(element).filter((word) => termOf(word) >= 0));
  return element;
}

/**
 * Marks a query's words in the element that holds a quote, and gives the mark that matches best within the quote.
 * A quote that was found by meaning may have none of those words, and is marked whole.
 * @param {HTMLElement[]} elements
 * @param {string} quote
 * @param {string} query
 * @returns {HTMLElement | undefined} Nothing, if no element holds the quote.
 */
export function markQuote(elements, quote, query) {
  const quoted = wordsOf(quote);
  const [best] = elements
    .map(shownWords)
    .map((words) => ({ words, ...align(quoted, words) }))
    .sort((one, other) => other.share - one.share);
  if (!best || best.share < MIN_SHARE) return undefined;
  const passage = best.words.slice(best.start, best.end);
  const match = passage[bestMatch(passage, query)];
  // The match is in a part of the source that is not shown, such as a link's address.
  if (!match && bestMatch(quoted, query) >= 0) return undefined;
  const termOf = matcher(query);
  const marked = match ? best.words.filter((word) => termOf(word) >= 0) : passage;
  return wrap(marked)[match ? marked.indexOf(match) : 0];
}

/**
 * @param {HTMLElement} element
 * @returns {ShownWord[]}
 */
function shownWords(element) {
  const words = [];
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = /** @type {Text} */ (walker.currentNode);
    if (node.parentElement?.closest(".byline, .gist, .outcome")) continue;
    for (const word of wordsOf(node.data)) words.push({ ...word, node });
  }
  return words;
}

/**
 * Puts each word in a mark. It goes backwards, since a split moves the text after it to another node.
 * @param {ShownWord[]} words
 */
function wrap(words) {
  const marks = words.toReversed().map(({ node, start, end }) => {
    node.splitText(end);
    const word = node.splitText(start);
    const mark = h("mark", {}, word.data);
    word.replaceWith(mark);
    return mark;
  });
  return marks.reverse();
}
