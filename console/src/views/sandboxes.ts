/** Every sandbox that the key can see. */
import { list } from "../api/client";
import type { Sandbox } from "../api/types";
import { fill } from "../ui/dom";
import { input } from "../ui/form";
import { shortId, size, time } from "../ui/format";
import { poll } from "../ui/poll";
import { Table } from "../ui/table";
import { button, mono, muted, page } from "../ui/widgets";
import { createSandbox } from "./create_sandbox";
import { type Branch, branchLabel, branchState, forkTree } from "./fork_tree";

function matches(sandbox: Sandbox, wanted: string): boolean {
  const { id, name, state, template, project, user, metadata } = sandbox;
  const texts = [id, name, state, template, project, user, ...Object.values(metadata)];
  if (texts.some((text) => text?.toLowerCase().includes(wanted))) return true;
  const endOfId = /^(?:sbx_)?[….]*([\da-f-]*)$/.exec(wanted)?.[1]; // as in a short id
  return endOfId !== undefined && id.includes(endOfId);
}

function countByState(sandboxes: Sandbox[]): string {
  const counts = new Map<string, number>();
  for (const { state } of sandboxes) counts.set(state, (counts.get(state) ?? 0) + 1);
  return Array.from(counts, ([state, count]) => `${count} ${state}`).join(" · ");
}

export function sandboxesView(life: AbortSignal): HTMLElement {
  let sandboxes: Sandbox[] = [];
  const summary = muted();
  const filter = input({ type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  const table = new Table<Branch>(
    [
      ["Name", (branch) => branchLabel(branch), "wide"],
      ["State", branchState],
      ["Id", ({ id }) => mono(shortId(id))],
      ["Template", ({ sandbox }) => sandbox?.template],
      ["Size", ({ sandbox }) => sandbox && size(sandbox.resolved_resources)],
      ["Created", ({ sandbox }) => sandbox && time(sandbox.created_at), "number"],
    ],
    ({ id }) => id,
    "No sandboxes.",
  );

  function draw(): void {
    const wanted = filter.value.trim().toLowerCase();
    const isWanted = (sandbox: Sandbox): boolean => matches(sandbox, wanted);
    if (wanted) table.show(forkTree(sandboxes, isWanted), `No sandbox matches “${wanted}”.`);
    else table.show(forkTree(sandboxes));
    fill(summary, countByState(sandboxes));
  }

  filter.oninput = draw;
  poll(life, 2000, async () => {
    sandboxes = await list<Sandbox>("/v1/sandboxes");
    draw();
  });
  const create = button("New sandbox", createSandbox, "primary");
  return page("Sandboxes", [summary, filter, create], table.element);
}
