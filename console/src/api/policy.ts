/** Changes a sandbox's allow list, and loses nobody else's change to its policy. */
import { get, send } from "./client";
import { hasStatus } from "./errors";
import { operate } from "./operations";
import { describeSelector } from "./selectors";
import type { Policy, Selector } from "./types";

const TRIES = 5;

export function readPolicy(id: string): Promise<Policy> {
  return get<Policy>(`/v1/sandboxes/${id}/network-policy`);
}

async function changeAllowList(id: string, edit: (rules: Selector[]) => Selector[]): Promise<void> {
  for (let tries = 1; ; tries++) {
    const current = await send("GET", `/v1/sandboxes/${id}/network-policy`);
    const tag = current.headers.get("ETag");
    if (!tag) throw new Error("the policy came without its ETag");
    const policy = (await current.json()) as Policy;
    policy.egress.allow = edit(policy.egress.allow);
    try {
      const json = { network_policy: { mode: "set", policy } };
      await operate("PATCH", `/v1/sandboxes/${id}`, { json, headers: { "If-Match": tag } });
      return;
    } catch (error) {
      if (!hasStatus(error, 412) || tries === TRIES) throw error;
    }
  }
}

function without(rules: Selector[], selector: Selector): Selector[] {
  return rules.filter((rule) => describeSelector(rule) !== describeSelector(selector));
}

export function allow(id: string, selector: Selector): Promise<void> {
  return changeAllowList(id, (rules) => [...without(rules, selector), selector]);
}

export function disallow(id: string, selector: Selector): Promise<void> {
  return changeAllowList(id, (rules) => without(rules, selector));
}
