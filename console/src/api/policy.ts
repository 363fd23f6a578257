/** Changes a sandbox's policy, and loses nobody else's change to it. */
import { get, send } from "./client";
import { ApiError, hasStatus } from "./errors";
import { operate } from "./operations";
import { selectorKey } from "./selector_text";
import type { Policy, Selector } from "./types";

const TRIES = 5;

/* A form adds one entry, so where that stands in the policy is of no use to its user. */
const PLACE = /^network_policy: (?:[a-z_.]+\[\d+\]: )?/;

export type SelectorList = (policy: Policy) => Selector[];

export const ALLOWED: SelectorList = (policy) => policy.egress.allow;
export const DENIED: SelectorList = (policy) => policy.egress.deny;
export const EXEMPT: SelectorList = (policy) => policy.tls_interception_exemptions;

export function readPolicy(id: string): Promise<Policy> {
  return get<Policy>(`/v1/sandboxes/${id}/network-policy`);
}

export async function readTaggedPolicy(id: string): Promise<{ policy: Policy; tag: string }> {
  const response = await send("GET", `/v1/sandboxes/${id}/network-policy`);
  const tag = response.headers.get("ETag");
  if (!tag) throw new Error("the policy came without its ETag");
  return { policy: (await response.json()) as Policy, tag };
}

/** Fails with 412 if the policy is no longer the one that came with `tag`. */
export async function replacePolicy(id: string, policy: unknown, tag: string): Promise<void> {
  const json = { network_policy: { mode: "set", policy } };
  await operate("PATCH", `/v1/sandboxes/${id}`, { json, headers: { "If-Match": tag } });
}

/** `edit` runs again if someone else came first. The rest goes back as read, `[hidden]` too. */
export async function changePolicy(id: string, edit: (policy: Policy) => void): Promise<void> {
  for (let tries = 1; ; tries++) {
    const { policy, tag } = await readTaggedPolicy(id);
    edit(policy);
    try {
      await replacePolicy(id, policy, tag);
      return;
    } catch (error) {
      if (error instanceof ApiError) error.message = error.message.replace(PLACE, "");
      if (!hasStatus(error, 412) || tries === TRIES) throw error;
    }
  }
}

export function addOnce(selectors: Selector[], selector: Selector): void {
  if (!selectors.map(selectorKey).includes(selectorKey(selector))) selectors.push(selector);
}

export function addSelector(id: string, list: SelectorList, selector: Selector): Promise<void> {
  return changePolicy(id, (policy) => addOnce(list(policy), selector));
}

export function removeSelector(id: string, list: SelectorList, selector: Selector): Promise<void> {
  return changePolicy(id, (policy) => {
    const kept = list(policy).filter((each) => selectorKey(each) !== selectorKey(selector));
    list(policy).splice(0, Infinity, ...kept);
  });
}
