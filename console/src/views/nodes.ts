/** The machines that run sandboxes. */
import { get, send } from "../api/client";
import type { ClusterNode, Page } from "../api/types";
import { confirm } from "../ui/dialog";
import { type Child, h } from "../ui/dom";
import { bytes, MIB, NONE, platform } from "../ui/format";
import { poll } from "../ui/poll";
import { Table } from "../ui/table";
import { about, button, mono, page, row, state } from "../ui/widgets";

const NODES = "/admin/api/v1/nodes";

function memory({ memory_mib: all, free_memory_mib: free }: ClusterNode): Child {
  const meter = h("progress", { max: all || 1, value: all - free, ariaHidden: "true" });
  return row(meter, `${bytes((all - free) * MIB)} of ${bytes(all * MIB)}`);
}

/** What can be done with it next. A server on one machine has nowhere to drain to. */
function nextSteps({ id, name, state }: ClusterNode): [string, () => Promise<unknown>][] {
  const path = `${NODES}/${id}`;
  if (id === "local") return [];
  if (state === "draining") return [["Undrain", () => send("POST", `${path}:undrain`)]];
  if (state === "lost") {
    const warning = "This is your word that the machine runs nothing any more.";
    return [["Remove", () => confirm("Remove", name, warning, () => send("DELETE", path))]];
  }
  const warning = "Its sandboxes move to other nodes, and it gets no new ones.";
  return [
    state === "cordoned"
      ? ["Uncordon", () => send("POST", `${path}:uncordon`)]
      : ["Cordon", () => send("POST", `${path}:cordon`)],
    ["Drain", () => confirm("Drain", name, warning, () => send("POST", `${path}:drain`))],
  ];
}

export function nodesView(life: AbortSignal): HTMLElement {
  function actions(node: ClusterNode): Child {
    const buttons = nextSteps(node).map(([label, act]) =>
      about(
        node.name,
        button(label, () => act().then(refresh)),
      ),
    );
    return row(...buttons);
  }

  const table = new Table<ClusterNode>(
    [
      ["Name", (node) => node.name, "wide"],
      ["State", (node) => state(node.state)],
      ["Address", (node) => mono(node.address ?? NONE)],
      ["Platform", platform],
      ["Version", (node) => node.version],
      ["Memory promised", memory],
      ["Running", (node) => `${node.running} of ${node.sandboxes}`, "number"],
      ["Actions", actions, "actions"],
    ],
    (node) => node.id,
    "No node has joined.",
  );
  const refresh = poll(life, 2000, async () => {
    table.show((await get<Page<ClusterNode>>(NODES)).data);
  });
  return page("Nodes", [], table.element);
}
