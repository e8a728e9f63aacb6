// The server's JSON, as far as the page reads it. Only the type checker loads this file.

/**
 * One record of a timeline. Its other fields depend on its kind.
 * @typedef {{seq: number, kind: string, at: string, text?: string} & Record<string, any>} Entry
 */

/** @typedef {string | {tag: string, children?: Markdown[], href?: string, start?: number}} Markdown */

/**
 * Part of a reply that is still arriving.
 * @typedef {object} Delta
 * @property {{text?: string, reasoning?: string, call?: {index: number, tool?: string, arguments?: string}}} delta
 * @property {number} attempt The model request that it belongs to.
 * @property {number} position How many bytes of that attempt came before it.
 */

/**
 * @typedef {object} SessionInfo
 * @property {string} key
 * @property {string} state
 * @property {string} profile
 * @property {string} [relation]
 * @property {{key: string}[]} [ancestors]
 */

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} session
 * @property {string} tool
 * @property {string} [reason]
 * @property {unknown} arguments
 * @property {string} [deadline]
 * @property {string} [preview]
 * @property {string} [always] What approving it always would cover.
 */

/** @typedef {{id: string, covers: string}} Standing */

/**
 * @typedef {object} Status
 * @property {string} key
 * @property {string} state
 * @property {string} model
 * @property {string} [relation]
 * @property {number} head
 * @property {number} turns
 * @property {number} queued
 * @property {number} epoch
 * @property {Approval[]} approvals
 * @property {Standing[]} [standing]
 * @property {{at: string, parked: boolean}} [retry]
 * @property {{id: number}} [next_step]
 * @property {{tokens: number, window?: number}} context
 */

/** @typedef {{text: string, evidence?: Record<string, string>, waiver?: {by: string}}} Criterion */
/** @typedef {{id: number, title: string, status: string, reason?: string, criteria: Criterion[]}} Task */
/** @typedef {{steps: {id: number, text: string, status: string}[]}} Plan */
/** @typedef {{status: Status, plan: Plan, tasks: Task[], scratch: string}} State */
/** @typedef {{session: string, seq: number, at: string, kind: string, label?: string, text: string}} Hit */

export {};
