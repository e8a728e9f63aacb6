// Requests to the server.

import { allTabs } from "./storage.js";

/** A request that hangs would otherwise hold up every later refresh. */
const TIMEOUT_MS = 20_000;

/** @typedef {Record<string, string>} Query */

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} [status] Missing if no response came.
   */
  constructor(message, status) {
    super(message.replace(/\.$/, ""));
    this.status = status;
  }

  /** Whether the fault is the connection's or the server's, and so may pass by itself. */
  get isOutage() {
    return !this.status || this.status === 401 || this.status >= 500;
  }
}

/**
 * Any thrown value, as the page reports it.
 * @param {unknown} error
 */
export function asApiError(error) {
  if (error instanceof ApiError) return error;
  console.warn(error);
  return new ApiError("the server's answer could not be read");
}

/**
 * @param {string} route
 * @param {Query} query
 * @param {RequestInit} options
 */
export async function request(route, query, options) {
  const headers = { authorization: `Bearer ${allTabs.get("token")}`, "content-type": "application/json" };
  const response = await fetch(`api/${route}?${new URLSearchParams(query)}`, { headers, ...options }).catch((error) => {
    throw new ApiError(error.name === "TimeoutError" ? "the server does not answer" : "the server cannot be reached");
  });
  if (response.ok) return response;
  // A proxy's error page is not JSON.
  const body = await response.json().catch(() => null);
  throw new ApiError(String(body?.error?.message ?? `the server answered ${response.status}`), response.status);
}

/**
 * @param {string} route
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function get(route, query = {}, signal) {
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  return (await request(route, query, { signal: signal ? AbortSignal.any([signal, timeout]) : timeout })).json();
}

/**
 * @param {string} route
 * @param {Query} query
 * @param {object} [body]
 */
export function post(route, query, body = {}) {
  return request(route, query, { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) });
}
