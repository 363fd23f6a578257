/**
 * Calls the API. No call waits on the server for a change: a browser has six connections to it for
 * all of its tabs, and a few streams would leave none.
 */
import { ApiError, errorOf, UnknownOutcome } from "./errors";
import { signOut, storedKey } from "./key";
import type { Page } from "./types";

const TIMEOUT_MS = 120_000;

let key = storedKey();

export interface Options {
  json?: unknown;
  headers?: Record<string, string>;
  /** It changes nothing, although it is no GET. */
  onlyReads?: boolean;
  hasNoTimeout?: boolean;
  /** Hangs up when it is aborted. It takes the place of the timeout. */
  signal?: AbortSignal;
  keepalive?: boolean;
}

export function useKey(candidate: string): void {
  key = candidate;
}

export function authorization(): string {
  return `Bearer ${key ?? ""}`;
}

/** What to tell the user about a 401. */
export function keyRefusal(error: ApiError): string {
  return error.details.reason === "revoked"
    ? "That key has been revoked. An admin can make you a new one."
    : "The server refuses that key.";
}

export async function checked(response: Response): Promise<Response> {
  if (response.ok) return response;
  const error = await errorOf(response);
  if (error.status === 401 && storedKey()) signOut(keyRefusal(error));
  throw error;
}

export async function send(method: string, path: string, options: Options = {}): Promise<Response> {
  const headers = new Headers({ ...options.headers, Authorization: authorization() });
  if (options.json !== undefined) headers.set("Content-Type", "application/json");
  const response = await fetch(path, {
    method,
    headers,
    body: options.json === undefined ? undefined : JSON.stringify(options.json),
    signal: options.signal ?? (options.hasNoTimeout ? undefined : AbortSignal.timeout(TIMEOUT_MS)),
    keepalive: options.keepalive,
    cache: "no-store",
    credentials: "omit",
    redirect: "error",
  }).catch(() => {
    if (method === "GET" || options.onlyReads) throw new ApiError(0, "the server does not answer");
    throw new UnknownOutcome();
  });
  return checked(response);
}

export async function call<T>(method: string, path: string, options?: Options): Promise<T> {
  return (await (await send(method, path, options)).json()) as T;
}

export function get<T>(path: string): Promise<T> {
  return call<T>("GET", path);
}

/** Every page of a collection. */
export async function list<T>(path: string, filters: Record<string, string> = {}): Promise<T[]> {
  const items: T[] = [];
  const query = new URLSearchParams({ ...filters, limit: "1000" });
  for (;;) {
    const page = await get<Page<T>>(`${path}?${query.toString()}`);
    items.push(...page.data);
    if (!page.next_cursor) return items;
    query.set("cursor", page.next_cursor);
  }
}
