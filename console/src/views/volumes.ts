/** The list of volumes, and one volume with its files. */
import { get, send } from "../api/client";
import { ignoring } from "../api/errors";
import { Files } from "../api/files";
import type { Caller, Volume } from "../api/types";
import { listVolumes } from "../api/volumes";
import { route } from "../router";
import { ask, confirm } from "../ui/dialog";
import { type Child, fill, h, redrawer } from "../ui/dom";
import { field, input, optional, scopeFields } from "../ui/form";
import { bytes, MIB, scope, shortId, time } from "../ui/format";
import { poll } from "../ui/poll";
import { Table } from "../ui/table";
import { about, button, card, empty, facts, link, mono, page, row, setTitle } from "../ui/widgets";
import { filesView } from "./files";

function limitField(control: HTMLInputElement): HTMLElement {
  return field("Limit in MiB", control, { hint: "Empty means none.", api: "size_mib" });
}

function create(caller: Caller): Promise<boolean> {
  const name = input({ required: true });
  const limit = input({ type: "number", min: "1" });
  const project = input({ defaultValue: caller.project ?? "" });
  const user = input({ defaultValue: caller.user ?? "" });
  const body = [
    field("Name", name, { api: "name" }),
    limitField(limit),
    scopeFields(project, user),
  ];
  function action(): Promise<unknown> {
    const within = { project: optional(project), user: optional(user) };
    const json = { name: optional(name), size_mib: +limit.value || undefined, scope: within };
    return send("POST", "/v1/volumes", { json });
  }
  return ask({ heading: "New volume", body, verb: "Create", action });
}

function resize(volume: Volume): Promise<boolean> {
  const limit = input({ type: "number", min: "1", defaultValue: String(volume.size_mib ?? "") });
  const action = (): Promise<unknown> =>
    send("PATCH", `/v1/volumes/${volume.id}`, { json: { size_mib: +limit.value } });
  return ask({
    heading: `Resize ${volume.name}`,
    body: [limitField(limit)],
    verb: "Resize",
    action,
  });
}

function remove(volume: Volume): Promise<boolean> {
  return confirm("Delete", volume.name, "All of its files are lost.", () =>
    send("DELETE", `/v1/volumes/${volume.id}`),
  );
}

function usage({ used_bytes, size_mib }: Volume): string {
  return bytes(used_bytes) + (size_mib ? ` of ${bytes(size_mib * MIB)}` : "");
}

export function volumesView(life: AbortSignal, caller: Caller): HTMLElement {
  const actions = (volume: Volume): Child =>
    row(
      about(
        volume.name,
        button("Resize", () => resize(volume).then(refresh)),
      ),
      about(
        volume.name,
        button("Delete", () => remove(volume).then(refresh), "danger"),
      ),
    );
  const table = new Table<Volume>(
    [
      ["Name", (volume) => link(`#/volumes/${volume.id}`, volume.name), "wide"],
      ["Scope", (volume) => scope(volume.scope)],
      ["Used", usage, "number"],
      ["Created", (volume) => time(volume.created_at), "number"],
      ["Actions", actions, "actions"],
    ],
    (volume) => volume.id,
    "No volumes.",
  );
  const refresh = poll(life, 5000, async () => table.show(await listVolumes()));
  const add = button("New volume", () => create(caller).then(refresh), "primary");
  return page("Volumes", [add], table.element);
}

function details(volume: Volume): HTMLElement[] {
  const users = (volume.sandbox_ids ?? []).map((id) => link(`#/sandboxes/${id}`, shortId(id)));
  return [
    facts([
      ["Id", mono(volume.id)],
      ["Used", usage(volume)],
      ["Scope", scope(volume.scope)],
      ["Node", volume.node_id && shortId(volume.node_id)],
      ["Mounted in", users.length ? row(...users) : "no sandbox"],
    ]),
  ];
}

export function volumeView(life: AbortSignal, id: string): HTMLElement {
  const [heading, summary, outlet] = [h("h1"), h("div"), h("div", { tabIndex: -1 })];
  const drawDetails = redrawer(summary, details);
  const cards = h("div", { className: "stack" }, card("Details", [], summary), outlet);
  const element = h("div", { className: "page" }, h("header", {}, heading), cards);
  const files = new Files("volumes", id);
  route(life, outlet, [
    [/^#\/[^/]+\/[^/]+\/files(\/.*)$/, (viewLife, path) => filesView(viewLife, files, path)],
    [/^/, (viewLife) => filesView(viewLife, files, "/")],
  ]);
  poll(life, 5000, async () => {
    const volume = await get<Volume>(`/v1/volumes/${id}`).catch(ignoring(404));
    if (life.aborted) return;
    if (!volume) {
      element.replaceWith(page("No such volume", [], empty("It may have been deleted.")));
      return;
    }
    setTitle(volume.name);
    fill(heading, volume.name);
    drawDetails(volume);
  });
  return element;
}
