/** A sandbox at a glance. */
import { list } from "../api/client";
import type { Resources, Sandbox } from "../api/types";
import { h, redrawer } from "../ui/dom";
import { bytes, MIB, platform, scope, shortId, size, span, time } from "../ui/format";
import { poll } from "../ui/poll";
import { Table } from "../ui/table";
import { card, facts, mono } from "../ui/widgets";
import type { Watched } from "../watched";
import { decisionsCard } from "./egress";
import { type Branch, branchLabel, branchState, forkTree } from "./fork_tree";
import { replayCard } from "./history/replay";
import { mountsCard } from "./mounts";
import { snapshotsCard } from "./snapshots";

function sizeWithDisk(resources: Resources): string {
  return `${size(resources)} · ${bytes((resources.disk_mib ?? 0) * MIB)} disk`;
}

function details(sandbox: Sandbox): HTMLElement[] {
  const { resolved_resources, pending_resources, idle_action, idle_timeout, node_id } = sandbox;
  const timeout = idle_timeout?.replace(/^\d+s$/, (text) => span(parseInt(text)));
  const metadata = Object.entries(sandbox.metadata);
  const known = facts([
    ["Id", mono(sandbox.id)],
    ["Template", sandbox.template],
    ["Size", sizeWithDisk(resolved_resources)],
    ["After its next start", pending_resources && sizeWithDisk(pending_resources)],
    [
      "Runs on",
      platform(sandbox) + (node_id && node_id !== "local" ? `, ${shortId(node_id)}` : ""),
    ],
    ["Scope", (sandbox.project ?? sandbox.user) && scope(sandbox)],
    ["When idle", idle_action && timeout && `${idle_action} after ${timeout}`],
    [
      "Recorded",
      sandbox.record && `with ${bytes((sandbox.record_budget_mib ?? 0) * MIB)} for checkpoints`,
    ],
    ["Created", time(sandbox.created_at)],
  ]);
  return metadata.length ? [known, facts(metadata.map(([k, v]) => [k, mono(v)]))] : [known];
}

export function overview(
  life: AbortSignal,
  watched: Watched<Sandbox>,
  charts: HTMLElement,
): HTMLElement {
  const { id } = watched.value;
  const about = h("div");
  const drawDetails = redrawer(about, details);
  const family = new Table<Branch>(
    [
      ["Sandbox", (branch) => branchLabel(branch, id), "wide"],
      ["State", branchState],
      ["Created", ({ sandbox }) => sandbox && time(sandbox.created_at), "number"],
    ],
    (branch) => branch.id,
    "It has been deleted.",
  );

  drawDetails(watched.value);
  const refresh = poll(life, 2000, async () => {
    const tree = forkTree(await list<Sandbox>("/v1/sandboxes"));
    const own = tree.find((branch) => branch.id === id);
    family.show(tree.filter((branch) => branch.family === own?.family));
  });
  let { state } = watched.value;
  watched.watch(life, (sandbox) => {
    drawDetails(sandbox);
    if (sandbox.state !== state) refresh();
    state = sandbox.state;
  });
  return h(
    "div",
    { className: "stack" },
    watched.value.replay_of && replayCard(life, id),
    charts,
    h(
      "div",
      { className: "pair" },
      card("Fork tree", [], family.element),
      card("Details", [], about),
    ),
    decisionsCard(life, id, 5),
    mountsCard(life, watched),
    snapshotsCard(life, watched),
  );
}
