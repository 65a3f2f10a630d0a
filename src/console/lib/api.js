// Talks to the daemon. Paths are relative, so the console also works under a proxy's prefix.

import { fieldName, withFieldNames } from "./fields.js";

/** @import { Session } from "../types.js" */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** An RFC 9457 problem, or with status 0, no answer at all. */
export class Problem extends Error {
  /**
   * @param {number} status
   * @param {{detail?: string, field?: string} & Record<string, any>} body
   */
  constructor(status, body) {
    super(body.detail ?? `settlewatch answered with status ${status}`);
    this.status = status;
    this.body = body;
  }
}

/** @type {Session} */
export const session = { name: null, role: "viewer", csrf_token: null, chain_id: 0 };

const ROLES = ["viewer", "ingest", "operator", "admin"];

/** @param {Session["role"]} role */
export const may = (role) => ROLES.indexOf(session.role) >= ROLES.indexOf(role);

/** @type {(path: string, query?: Query) => string} */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : path;
}

/** @type {(method: string, path: string, body?: BodyInit, headers?: Record<string, string>) => Promise<Response>} */
export async function request(method, path, body, headers = {}) {
  const csrf = session.csrf_token ? { "X-CSRF-Token": session.csrf_token } : undefined;
  const response = await fetch(`v1/${path}`, { method, body, headers: { ...csrf, ...headers } }).catch(() => {
    throw new Problem(0, { detail: "settlewatch did not answer. Check that it is running, and try again." });
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== "session") dispatchEvent(new Event("signedout"));
  throw new Problem(response.status, await response.json().catch(() => ({})));
}

/** What has an ETag gets it as `etag`. @type {(path: string, query?: Query) => Promise<any>} */
export async function get(path, query) {
  const response = await request("GET", withQuery(path, query));
  const etag = response.headers.get("ETag");
  return { ...(await response.json()), ...(etag && { etag }) };
}

/** @type {(path: string, body?: object, method?: string, headers?: Record<string, string>) => Promise<any>} */
export const send = async (path, body = {}, method = "POST", headers = {}) =>
  (await request(method, path, JSON.stringify(body), { "Content-Type": "application/json", ...headers })).json();

/**
 * For `catch`: what is not found is null.
 * @param {unknown} error
 */
export function absent(error) {
  if (error instanceof Problem && error.status === 404) return null;
  throw error;
}

/**
 * An error in the screen's words. `label` is what a form calls the field at fault.
 * @type {(error: unknown, label?: string) => string}
 */
export function explain(error, label) {
  let message = error instanceof Error ? error.message : String(error);
  const field = error instanceof Problem ? error.body.field : undefined;
  if (field && message.startsWith(`${field}: `)) {
    const cause = withFieldNames(message.slice(field.length + 2));
    message = cause.startsWith("the ") ? cause : `${label ?? fieldName(field)}: ${cause}`;
  }
  return message.charAt(0).toUpperCase() + message.slice(1);
}
