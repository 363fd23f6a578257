/** A sandbox's steps, the newest first. */
import { get } from "../../api/client";
import { ignoring } from "../../api/errors";
import type { Page, Sandbox, Step } from "../../api/types";
import { type Child, h } from "../../ui/dom";
import { NONE, sentence, shortId, time } from "../../ui/format";
import { Pager } from "../../ui/pager";
import { poll } from "../../ui/poll";
import { type Column, Table } from "../../ui/table";
import { card, mono, select } from "../../ui/widgets";
import type { Recording } from "./recording";
import { replayCard } from "./replay";
import { deed, hostsWith, outcome, stepLink } from "./wording";

const PAGE_SIZE = 50;
const KINDS =
  "command terminal file state policy settings approval snapshot checkpoint rewind replay purge";

export interface Place {
  kind: string;
  /** Of each page after the first, up to the one that is shown. */
  cursors: string[];
}

function note(text: string, look: "muted" | "failure"): HTMLElement {
  const element = h("div", { className: `clipped ${look}` }, text);
  element.title = element.textContent;
  return element;
}

function summary(sandboxId: string, step: Step): HTMLElement {
  const [reached, denied] = [hostsWith("allow", step), hostsWith("deny", step)];
  return h(
    "div",
    {},
    h("div", { className: "deed" }, stepLink(sandboxId, step.step, mono(deed(step)))),
    step.error && note(sentence(step.error), "failure"),
    step.reason && note(sentence(step.reason), "muted"),
    reached && note(`Reached ${reached}`, "muted"),
    denied && note(`Denied ${denied}`, "failure"),
    step.has_more_egress && note("The audit log has more of its egress.", "muted"),
  );
}

function columns({ id, record }: Sandbox, recording: Recording): Column<Step>[] {
  const key = ({ key_id }: Step): Child =>
    key_id ? h("span", { className: "muted", title: key_id }, shortId(key_id)) : NONE;
  const actions: Column<Step> = ["Actions", (step) => recording.buttons(step), "actions"];
  return [
    ["Step", ({ step }) => stepLink(id, step, String(step)), "number"],
    ["Time", (step) => time(step.time)],
    ["Kind", (step) => step.kind],
    ["What was done", (step) => summary(id, step), "prose"],
    ["Key", key],
    ["Outcome", outcome],
    ...(record ? [actions] : []),
  ];
}

function queryOf({ kind, cursors }: Place): string {
  const query = new URLSearchParams({ order: "desc", limit: String(PAGE_SIZE) });
  const cursor = cursors.at(-1);
  if (kind) query.set("kind", kind);
  if (cursor) query.set("cursor", cursor);
  return query.toString();
}

export function timeline(
  life: AbortSignal,
  sandbox: Sandbox,
  recording: Recording,
  place: Place,
): HTMLElement {
  const table = new Table<Step>(columns(sandbox, recording), ({ step }) => `${step}`, "No steps.");
  const only = select("Show", [
    ["", "All kinds"],
    ...KINDS.split(" ").map((kind): [string, string] => [kind, kind]),
  ]);
  only.value = place.kind;
  let shown: Page<Step> | undefined;

  function show(found: Page<Step>): void {
    // Otherwise a new step could slide another row's buttons under a click.
    if (shown?.data.length && table.element.matches(":hover")) {
      const latest = new Map(found.data.map((each) => [each.step, each]));
      shown.data = shown.data.map((each) => latest.get(each.step) ?? each);
    } else {
      shown = found;
    }
    table.show(shown.data, place.kind ? "No such steps." : undefined);
    const { length } = place.cursors;
    pager.show(`Page ${length + 1}`, length > 0, shown.next_cursor !== null);
  }

  const refresh = poll(life, 1000, async () => {
    const query = queryOf(place);
    const request = get<Page<Step>>(`/v1/sandboxes/${sandbox.id}/history?${query}`);
    const found = await request.catch(ignoring(404));
    if (query === queryOf(place)) show(found ?? { data: [], next_cursor: null });
  });

  function moveTo(kind: string, cursors: string[]): void {
    Object.assign(place, { kind, cursors });
    only.value = kind;
    shown = undefined;
    refresh();
  }

  const pager = new Pager((by) => {
    if (by < 0) moveTo(place.kind, place.cursors.slice(0, -1));
    else if (shown?.next_cursor) moveTo(place.kind, [...place.cursors, shown.next_cursor]);
  });
  only.onchange = () => moveTo(only.value, []);
  recording.lastRewind.watch(life, () => moveTo("", []));

  const held = h("span", { className: "muted held" }, "Held while you point at it");
  const steps = card("Steps", [held, pager.element, only], table.element);
  steps.classList.add("timeline");
  return h(
    "div",
    { className: "stack" },
    recording.undoOffer(life),
    sandbox.replay_of && replayCard(life, sandbox.id),
    steps,
  );
}
