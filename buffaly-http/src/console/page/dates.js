// Dates and times, in the reader's language and time zone.

import { h } from "./dom.js";

const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat([], { dateStyle: "full" });
const BOTH = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
const EXACT = new Intl.DateTimeFormat([], { dateStyle: "full", timeStyle: "long" });

/**
 * @param {Intl.DateTimeFormat} format
 * @returns {(at: string) => HTMLElement}
 */
const element = (format) => (at) => {
  const date = new Date(at);
  if (Number.isNaN(date.getTime())) return h("time", {}, at);
  return h("time", { dateTime: at, title: EXACT.format(date) }, format.format(date));
};

/** For a row under its day's heading. */
export const timeOfDay = element(CLOCK);
export const dateAndTime = element(BOTH);

/**
 * Never "Today", which a page left open would outlive.
 * @param {string} at
 */
export const dayOf = (at) => DAY.format(new Date(at));
