/** Snapshots: those of one sandbox, and all of them. */
import { list, send } from "../api/client";
import { operate } from "../api/operations";
import type { Sandbox, Snapshot } from "../api/types";
import { ask, confirm } from "../ui/dialog";
import { type Child, h } from "../ui/dom";
import { checkbox, input } from "../ui/form";
import { bytes, shortId, time, title } from "../ui/format";
import { poll } from "../ui/poll";
import { type Column, Table } from "../ui/table";
import { about, button, card, link, muted, page, row, state } from "../ui/widgets";
import type { Watched } from "../watched";
import { createFromSnapshot } from "./create_sandbox";

function nameOf(snapshot: Snapshot): string {
  return snapshot.label ?? shortId(snapshot.id);
}

function label(snapshot: Snapshot): Child {
  const { failure_reason } = snapshot;
  return h("span", {}, nameOf(snapshot), failure_reason && muted(` ${failure_reason}`));
}

/** What a rollback leaves the sandbox as, unless that is running. */
function aftermath(snapshot: Snapshot, sandbox: Sandbox): string | undefined {
  if (snapshot.snapshot_type === "disk")
    return "This snapshot holds only the disk, so every process ends and the sandbox is stopped.";
  if (sandbox.state !== "running")
    return `The sandbox is ${sandbox.state}, so afterwards it is suspended.`;
  return undefined;
}

function rollBack(snapshot: Snapshot, sandbox: Sandbox): Promise<boolean> {
  const restart = input();
  const warning = aftermath(snapshot, sandbox);
  const body = [
    h("p", {}, "What the sandbox has done since is lost."),
    warning && h("p", {}, warning),
    warning && checkbox("Start it afterwards", restart),
  ];
  function action(): Promise<unknown> {
    const json = { snapshot_name: snapshot.id, auto_restart: restart.checked };
    return operate("POST", `/v1/sandboxes/${sandbox.id}:rollback`, { json });
  }
  const heading = `Roll back to ${nameOf(snapshot)}?`;
  return ask({ heading, body, verb: "Roll back", action, isDangerous: true });
}

function actions(snapshot: Snapshot, changed: () => void, owner?: Watched<Sandbox>): HTMLElement {
  const name = nameOf(snapshot);
  const isReady = snapshot.state === "ready";
  const remove = (): Promise<unknown> =>
    confirm("Delete", name, "Nothing can be started from this snapshot any more.", () =>
      send("DELETE", `/v1/snapshots/${snapshot.id}`),
    ).then(changed);
  const back = owner && button("Roll back", () => rollBack(snapshot, owner.value));
  const create = button("New sandbox", () => createFromSnapshot(snapshot, name));
  create.ariaLabel = `New sandbox from ${name}`;
  return row(
    isReady && back && about(name, back),
    isReady && create,
    about(name, button("Delete", remove, "danger")),
  );
}

const FACTS: Column<Snapshot>[] = [
  ["State", (snapshot) => state(snapshot.state)],
  ["Type", (snapshot) => snapshot.snapshot_type],
  ["Size", (snapshot) => bytes(snapshot.size_bytes), "number"],
  ["Frees", (snapshot) => bytes(snapshot.exclusive_bytes), "number"],
  ["Taken", (snapshot) => time(snapshot.created_at), "number"],
];

/** Polls a list. Measuring is slow, so it is done apart: when the list changes, and each minute. */
function follow(
  life: AbortSignal,
  path: string,
  everyMs: number,
  show: (snapshots: Snapshot[]) => Promise<void> | void,
): () => void {
  let readyIds = "";
  let frees = new Map<string, Snapshot["exclusive_bytes"]>();
  const measure = poll(life, 60_000, async () => {
    if (!readyIds) return;
    const measured = await list<Snapshot>(path, { measure: "true" });
    frees = new Map(measured.map((each) => [each.id, each.exclusive_bytes]));
    refresh();
  });
  const refresh = poll(life, everyMs, async () => {
    const snapshots = await list<Snapshot>(path);
    const before = readyIds;
    readyIds = snapshots.flatMap((each) => (each.state === "ready" ? each.id : [])).join();
    if (readyIds !== before) measure();
    await show(snapshots.map((each) => ({ ...each, exclusive_bytes: frees.get(each.id) })));
  });
  return refresh;
}

export function snapshotsCard(life: AbortSignal, sandbox: Watched<Sandbox>): HTMLElement {
  const path = `/v1/sandboxes/${sandbox.value.id}/snapshots`;
  const table: Table<Snapshot> = new Table<Snapshot>(
    [
      ["Snapshot", label, "prose"],
      ...FACTS,
      ["Actions", (snapshot) => actions(snapshot, refresh, sandbox), "actions"],
    ],
    (snapshot) => snapshot.id,
    "No snapshots.",
  );
  const refresh = follow(life, path, 2000, (snapshots) => table.show(snapshots));
  return card("Snapshots", [], table.element);
}

interface Listed extends Snapshot {
  /** Missing if the sandbox is deleted. */
  sandboxTitle?: string;
}

function origin({ sandbox_id, sandboxTitle }: Listed): Child {
  if (sandboxTitle === undefined) return muted(`${shortId(sandbox_id)} (deleted)`);
  return link(`#/sandboxes/${sandbox_id}`, sandboxTitle);
}

export function snapshotsView(life: AbortSignal): HTMLElement {
  const table: Table<Listed> = new Table<Listed>(
    [
      ["Snapshot", label, "prose"],
      ["Sandbox", origin, "whole"],
      ["Template", (snapshot) => snapshot.template],
      ...FACTS,
      ["Actions", (snapshot) => actions(snapshot, refresh), "actions"],
    ],
    (snapshot) => snapshot.id,
    "No snapshots.",
  );
  const refresh = follow(life, "/v1/snapshots", 3000, async (snapshots) => {
    const sandboxes = await list<Sandbox>("/v1/sandboxes");
    const titles = new Map(sandboxes.map((sandbox) => [sandbox.id, title(sandbox)]));
    table.show(snapshots.map((each) => ({ ...each, sandboxTitle: titles.get(each.sandbox_id) })));
  });
  return page("Snapshots", [], table.element);
}
