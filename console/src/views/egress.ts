/** The gateways' decisions as they are made, with a button to allow what was denied. */
import { get, list } from "../api/client";
import { ignoring } from "../api/errors";
import { addSelector, ALLOWED, readPolicy } from "../api/policy";
import {
  allowable,
  type Destination,
  portOf,
  selectorFor,
  type Standing,
  standing,
  WEB_PORTS,
} from "../api/selectors";
import type { AuditRecord, Page, Policy, Sandbox } from "../api/types";
import { ask } from "../ui/dialog";
import { type Child, h, legible } from "../ui/dom";
import { field, portsInput, words } from "../ui/form";
import { count, NONE, ports, time, title } from "../ui/format";
import { tell } from "../ui/notices";
import { poll } from "../ui/poll";
import { type Column, Table } from "../ui/table";
import { about, button, card, link, mono, muted, page, select, state } from "../ui/widgets";

const NEWEST = 200;

interface Decision extends AuditRecord {
  isSandboxGone: boolean;
  /** Under the policy of this moment, if a rule could allow it. */
  standing?: Standing;
}

function sandboxTitle(record: AuditRecord): string {
  return title({ id: record.sandbox_id, name: record.sandbox_name });
}

function sandboxLink(record: Decision): Child {
  const name = sandboxTitle(record);
  return record.isSandboxGone
    ? muted(`${name} (deleted)`)
    : link(`#/sandboxes/${record.sandbox_id}/egress`, name);
}

function extent(record: AuditRecord): string {
  const isSpread = time(record.last_time) !== time(record.time);
  const until = isSpread ? ` until ${time(record.last_time)}` : "";
  const notes = [
    record.secret_name && `with ${record.secret_name}`,
    record.count > 1 && `×${count(record.count)}${until}`,
    record.dropped.length > 0 && `not kept: ${record.dropped.join(", ")}`,
  ];
  return notes.filter(Boolean).join("; ");
}

function request(record: AuditRecord): Child {
  const [host, port] = [record.host, portOf(record)];
  const target = [record.kind, record.method, record.path].filter(Boolean).join(" ");
  return h(
    "div",
    {},
    host ? mono(host, port !== null && muted(`:${port}`)) : NONE,
    h("div", { className: "clipped muted", title: legible(target) }, target),
    muted(extent(record)),
  );
}

function ground(record: AuditRecord): Child {
  const refused = allowable(record);
  const rule = record.rule === "default" ? "by default" : record.rule;
  if (!refused) return muted(record.reason ?? rule);
  return muted(refused.isPrivate ? "a private address needs its own rule" : "no rule allowed it");
}

/** A lookup does not show which port the guest wants, so the user is asked. */
async function allowDestination(record: AuditRecord, { host, port }: Destination): Promise<void> {
  async function open(chosen: number[]): Promise<void> {
    await addSelector(record.sandbox_id, ALLOWED, selectorFor(host, chosen));
    tell(`The policy of ${sandboxTitle(record)} allows ${host} on ${ports(chosen)}.`);
  }
  if (port !== null) return open([port]);
  const chosen = portsInput({ value: WEB_PORTS.join(", "), required: true });
  const hint = "Only its lookup was refused, which does not show the port that the sandbox wants.";
  await ask({
    heading: `Allow ${host}`,
    body: [field("Ports", chosen, { hint })],
    verb: "Allow",
    action: () => open(words(chosen).map(Number)),
  });
}

function remedy(record: Decision, changed: () => void): Child {
  const refused = allowable(record);
  if (!refused || !record.standing) return null;
  if (record.standing.verdict === "denied") return muted("A deny rule applies");
  if (record.standing.verdict === "partly") return muted("Allowed in part");
  if (record.standing.verdict === "allowed")
    return muted("Allowed", refused.port === null && ` on ${ports(record.standing.ports)}`);
  const subject = refused.port === null ? refused.host : `${refused.host}:${refused.port}`;
  const action = (): Promise<void> => allowDestination(record, refused).then(changed);
  return about(subject, button("Allow", action));
}

/** Holds records against the sandboxes and policies of this moment. */
class Judge {
  private readonly policies = new Map<string, { updatedAt: string; policy?: Policy }>();

  constructor(private readonly sandboxId?: string) {}

  async judge(records: AuditRecord[]): Promise<Decision[]> {
    const sandboxes = new Map((await this.sandboxes()).map((sandbox) => [sandbox.id, sandbox]));
    for (const id of new Set(records.filter(allowable).map((record) => record.sandbox_id)))
      await this.refreshPolicy(id, sandboxes.get(id));
    return records.map((record) => {
      const policy = this.policies.get(record.sandbox_id)?.policy;
      const refused = allowable(record);
      return {
        ...record,
        isSandboxGone: !sandboxes.has(record.sandbox_id),
        standing: policy && refused ? standing(policy, refused) : undefined,
      };
    });
  }

  private async sandboxes(): Promise<Sandbox[]> {
    if (!this.sandboxId) return list<Sandbox>("/v1/sandboxes");
    const sandbox = await get<Sandbox>(`/v1/sandboxes/${this.sandboxId}`).catch(ignoring(404));
    return sandbox ? [sandbox] : [];
  }

  private async refreshPolicy(id: string, sandbox?: Sandbox): Promise<void> {
    if (!sandbox) {
      this.policies.delete(id);
    } else if (this.policies.get(id)?.updatedAt !== sandbox.updated_at) {
      const policy = await readPolicy(id).catch(ignoring(404));
      this.policies.set(id, { updatedAt: sandbox.updated_at, policy });
    }
  }
}

function decisions(life: AbortSignal, sandboxId?: string, limit = NEWEST): [Child[], HTMLElement] {
  const judge = new Judge(sandboxId);
  let records: AuditRecord[] = [];
  const sandbox: Column<Decision> = ["Sandbox", sandboxLink, "whole"];
  const table: Table<Decision> = new Table<Decision>(
    [
      ["Time", (record) => time(record.time)],
      ...(sandboxId ? [] : [sandbox]),
      ["Decision", (record) => state(record.decision)],
      ["Request", request, "prose"],
      ["Why", ground, "prose"],
      [
        "Actions",
        (record) => h("div", { className: "remedy" }, remedy(record, refresh)),
        "actions",
      ],
    ],
    (record) => record.id,
    "No decisions yet.",
  );

  const only = select("Show", [
    ["", "All decisions"],
    ["deny", "Denied"],
    ["allow", "Allowed"],
  ]);
  // Otherwise a guest could slide another host under a click that is meant for this one.
  const isHeld = (): boolean => records.length > 0 && table.element.matches(":hover");
  const refresh = poll(life, sandboxId ? 1000 : 2000, async () => {
    const query = new URLSearchParams({ order: "desc", limit: String(limit) });
    if (sandboxId) query.set("sandbox_id", sandboxId);
    if (only.value) query.set("decision", only.value);
    const { data: found } = await get<Page<AuditRecord>>(`/v1/audit?${query.toString()}`);
    const held = records;
    const judged = await judge.judge([...held, ...found]);
    const [asShown, fresh] = [judged.slice(0, held.length), judged.slice(held.length)];
    if (!isHeld()) records = found;
    table.show(records === found ? fresh : asShown, only.value ? "No such decisions." : undefined);
  });
  only.onchange = () => {
    records = [];
    refresh();
  };
  const note = h("span", { className: "muted held" }, "Held while you point at it");
  return [[note, only], table.element];
}

export function decisionsCard(life: AbortSignal, sandboxId: string, limit?: number): HTMLElement {
  return card("Egress decisions", ...decisions(life, sandboxId, limit));
}

export function egressView(life: AbortSignal): HTMLElement {
  return page("Egress", ...decisions(life));
}
