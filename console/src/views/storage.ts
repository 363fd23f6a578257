/** What takes disk space. An admin key sees every organisation's, and the file systems. */
import { get } from "../api/client";
import type { Caller, FileSystem, NodeStorage, Space, Storage } from "../api/types";
import { fill, h } from "../ui/dom";
import { bytes, count, NONE, shortId } from "../ui/format";
import { poll } from "../ui/poll";
import { type Column, Table } from "../ui/table";
import { button, card, muted, page } from "../ui/widgets";

/** Each refresh makes the server read where every file lies on its disk. */
const EVERY_MS = 60_000;

const KINDS = [
  ["sandboxes", "Sandboxes", "sandbox"],
  ["snapshots", "Snapshots", "snapshot"],
  ["templates", "Templates", "template"],
  ["build_cache", "Build cache", "cached step"],
  ["spares", "Spares", ""],
  ["other", "Other", ""],
] as const;

interface OnNode {
  node: string;
  key: string;
}

interface Line extends OnNode, Partial<Space> {
  name: string;
  /** The count of a kind, or the kind of an item. */
  detail: string;
}

const SIZES: Column<Line>[] = [
  ["Size", (line) => bytes(line.size_bytes), "number"],
  ["Exclusive", (line) => bytes(line.exclusive_bytes), "number"],
  ["Shared", (line) => bytes(line.shared_bytes), "number"],
];

const FILE_SYSTEM: Column<FileSystem & OnNode>[] = [
  ["Of the folder", (each) => each.folder, "wide"],
  ["Type", (each) => each.type ?? NONE],
  ["Size", (each) => bytes(each.size_bytes), "number"],
  ["Used", (each) => bytes(each.used_bytes), "number"],
  ["Counted above", (each) => bytes(each.counted_bytes), "number"],
  ["Available", (each) => bytes(each.available_bytes), "number"],
];

function on(node: NodeStorage, name: string): OnNode {
  return { node: node.id, key: `${node.id} ${name}` };
}

function kindLines(node: NodeStorage): Line[] {
  const lines = KINDS.flatMap(([member, name]) => {
    const kind = node[member];
    return kind ? [{ ...kind, ...on(node, name), items: [], name, detail: count(kind.count) }] : [];
  });
  const total = { ...on(node, "Total"), name: "Total", detail: "", size_bytes: node.size_bytes };
  return [...lines, total];
}

function itemType(noun: string, state: string | null): string {
  if (state === "checkpoints") return "a sandbox's checkpoints";
  return state === "deleted" ? `deleted ${noun}` : noun;
}

function itemLines(node: NodeStorage): Line[] {
  return KINDS.flatMap(([member, , noun]) =>
    (node[member]?.items ?? []).map((item) => ({
      ...item,
      // A sandbox's checkpoints are one item, which has the sandbox's id and name.
      ...on(node, `${member} ${item.id}`),
      name: item.name ?? shortId(item.id),
      detail: itemType(noun, item.state),
    })),
  );
}

function fileSystemLines(node: NodeStorage): (FileSystem & OnNode)[] {
  return (node.file_systems ?? []).map((each, index) => ({ ...each, ...on(node, `${index}`) }));
}

function gaps({ nodes, missing_nodes }: Storage): string[] {
  return [
    ...missing_nodes.map((id) => `The node ${id} has given no figures.`),
    ...nodes.flatMap(({ id, complete }) =>
      complete ? [] : `The node ${id} has too much to measure at once, and has left some out.`,
    ),
  ];
}

/** Fills `body` with its tables, and returns the way to show figures in them. */
function layOut(body: HTMLElement, isCluster: boolean, admin: boolean): (all: Storage) => void {
  function tableOf<T extends OnNode>(columns: Column<T>[]): Table<T> {
    const node: Column<T>[] = isCluster ? [["Node", (line) => shortId(line.node)]] : [];
    return new Table<T>([...node, ...columns], (line) => line.key, "Nothing is stored.");
  }
  const kinds = tableOf<Line>([
    ["Type", (line) => line.name, "wide"],
    ["Count", (line) => line.detail, "number"],
    ...SIZES,
  ]);
  const items = tableOf<Line>([
    ["Name", (line) => line.name, "wide"],
    ["Type", (line) => line.detail],
    ...SIZES,
  ]);
  const fileSystems = tableOf(FILE_SYSTEM);
  body.append(card("Totals", [muted("Exclusive is what deleting would free.")], kinds.element));
  if (admin) body.append(card("File systems", [], fileSystems.element));
  body.append(card("Items", [], items.element));
  return ({ nodes }) => {
    kinds.show(nodes.flatMap(kindLines));
    fileSystems.show(nodes.flatMap(fileSystemLines));
    const lines = nodes.flatMap(itemLines);
    items.show(lines.sort((a, b) => (b.exclusive_bytes ?? 0) - (a.exclusive_bytes ?? 0)));
  };
}

export function storageView(life: AbortSignal, caller: Caller): HTMLElement {
  const path = `${caller.admin ? "/admin/api" : ""}/v1/storage?items=true`;
  const status = h("p", { role: "status" }, "Measuring…");
  const body = page("Storage", [button("Measure again", () => refresh())], status);
  let show: ((all: Storage) => void) | undefined;
  const refresh = poll(life, EVERY_MS, async () => {
    const storage = await get<Storage>(path);
    show ??= layOut(body, storage.nodes[0]?.id !== "local", caller.admin);
    show(storage);
    fill(status, gaps(storage).join(" "));
    status.hidden = !status.textContent;
  });
  return body;
}
