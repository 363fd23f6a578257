/** How a replay compares with the recording that it repeats. */
import { get } from "../../api/client";
import { ignoring } from "../../api/errors";
import type { Step } from "../../api/types";
import { type Child, h, redrawer } from "../../ui/dom";
import { NONE, sentence } from "../../ui/format";
import { poll } from "../../ui/poll";
import { type Column, Table } from "../../ui/table";
import { card, empty, facts, muted, row, state, type Tone } from "../../ui/widgets";
import { sandboxLink, stepLink } from "./wording";

const RESULTS: Partial<Record<string, [Tone, string]>> = {
  same: ["good", "Nothing differs from the recording."],
  differed: ["busy", "Details differ, but every step ended as it did in the recording."],
  diverged: ["bad", "A command or a write ended otherwise, or a request was refused."],
};

/** The steps that it names are those of the recorded sandbox. */
function findings<T extends { step: number | null }>(
  sourceId: string,
  columns: Column<T>[],
  items: T[] = [],
): Child {
  if (!items.length) return null;
  const recorded: Column<T> = [
    "Recorded step",
    ({ step }) => (step ? stepLink(sourceId, step, String(step)) : NONE),
  ];
  const table = new Table<T>([recorded, ...columns], (item) => String(items.indexOf(item)), "");
  table.show(items);
  return table.element;
}

function result({ result = "", outcome }: Step): HTMLElement {
  const [tone, meaning] = RESULTS[result] ?? [];
  return row(state(outcome === "succeeded" ? result : `${result} so far`, tone), muted(meaning));
}

function progress({ outcome, from_step = 1, to_step = 1 }: Step): string {
  if (outcome === "succeeded") return `Finished, from step ${from_step} to step ${to_step}`;
  return `${outcome === "running" ? "Running" : "Broken off"}, at step ${to_step}`;
}

export function replayReport(report: Step): Child[] {
  const source = report.source_id ?? "";
  return [
    facts([
      ["Result", result(report)],
      ["Replay of", sandboxLink(source)],
      ["Progress", progress(report)],
      ["Error", report.error && sentence(report.error)],
      ["Live", report.live && "It may use the network and the secrets where the recording ends."],
      ["Cut short", report.is_cut && "It has found more than is listed."],
    ]),
    findings(
      source,
      [
        ["Differs in", ({ kind, diverges }) => state(kind, diverges ? "bad" : "busy")],
        ["Difference", ({ message }) => message, "prose"],
        ["Diverges", ({ diverges }) => (diverges ? "yes" : "no")],
      ],
      report.differences,
    ),
    findings(source, [["Not recorded", ({ what }) => what, "prose"]], report.unrecorded),
  ];
}

export function replayCard(life: AbortSignal, id: string): HTMLElement {
  const over = new AbortController();
  const body = h("div", {}, empty("Loading…"));
  const draw = redrawer(body, (report: Step | null) =>
    report ? replayReport(report) : [empty("It has no report.")],
  );
  poll(AbortSignal.any([life, over.signal]), 1000, async () => {
    const report = await get<Step>(`/v1/sandboxes/${id}/replay`).catch(ignoring(404, 412));
    draw(report ?? null);
    if (report?.ended_at) over.abort();
  });
  return card("Replay", [], body);
}
