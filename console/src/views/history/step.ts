/** One step: all that is known of it, its output and its egress. */
import { get, send } from "../../api/client";
import { ignoring } from "../../api/errors";
import { portOf } from "../../api/selectors";
import type { Step, StepEgress } from "../../api/types";
import { type Child, fill, h, redrawer } from "../../ui/dom";
import { bytes, count, duration, NONE, sentence, time } from "../../ui/format";
import { showLog } from "../../ui/log";
import { poll } from "../../ui/poll";
import { saveAs } from "../../ui/save";
import { Table } from "../../ui/table";
import { button, card, empty, facts, link, mono, muted, row, state } from "../../ui/widgets";
import type { Recording } from "./recording";
import { replayReport } from "./replay";
import { deed, destination, outcome, sandboxLink, stepLink } from "./wording";

const CHARACTERS_SHOWN = 1 << 20;

function verbatim(text: string): HTMLElement {
  return h("div", { className: "verbatim mono" }, text);
}

function asJson(value?: object): Child {
  return value && verbatim(JSON.stringify(value, null, 2));
}

function details(id: string, step: Step): HTMLElement {
  const { undo_step, sandbox_ids, size } = step;
  return facts([
    ["Kind", step.kind],
    ["What", verbatim(deed(step))],
    ["Outcome", outcome(step)],
    ["Error", step.error && sentence(step.error)],
    ["Reason", step.reason && sentence(step.reason)],
    ["Began", time(step.time)],
    ["Took", step.ended_at && duration(step.time, step.ended_at)],
    ["Key", step.key_id && mono(step.key_id)],
    ["User", step.user],
    ["Folder", step.cwd && mono(step.cwd)],
    ["Variables", step.variables?.join(", ")],
    ["Sent", size ? bytes(size) : null],
    ["Left it", step.state],
    ["Parent", step.parent_id && sandboxLink(step.parent_id)],
    ["Forks", sandbox_ids && row(...sandbox_ids.map(sandboxLink))],
    ["Before it", undo_step ? stepLink(id, undo_step, `step ${undo_step}`) : null],
    ["Policy", asJson(step.network_policy)],
    ["When idle", asJson(step.auto_lifecycle)],
    ["Metadata", asJson(step.metadata)],
    ["Size", asJson(step.resources)],
    ["Resumed", step.is_resumed && "It came along with a fork, a rollback or a rewind."],
    ["Cut short", step.is_cut && "Some of this was too long to keep whole."],
  ]);
}

/** Returns the card, and the way to bring it up to date with the step. */
function outputCard(path: string, name: string): [HTMLElement, (step: Step) => Promise<void>] {
  const read = (format: string): Promise<Response> => send("GET", `${path}?format=${format}`);
  const download = (label: string, format: string, ending: string): HTMLElement =>
    button(label, async () => saveAs(`${name}.${ending}`, await (await read(format)).blob()));
  const extent = muted();
  const log = h("pre", { className: "log", tabIndex: 0, hidden: true });
  const none = empty("Loading…");
  const tools = [
    extent,
    download("Download raw", "raw", "log"),
    download("Download asciicast", "asciicast", "cast"),
  ];
  const element = card("Output", tools, log, none);
  element.hidden = true;
  let shownVersion = "";

  async function update(step: Step): Promise<void> {
    element.hidden = !step.process_id;
    const version = `${step.outcome} ${step.output_bytes ?? 0}`;
    if (element.hidden || version === shownVersion) return;
    const text = await (await read("raw")).text();
    shownVersion = version;
    const isCut = text.length > CHARACTERS_SHOWN;
    fill(extent, isCut && "The end of ", bytes(step.output_bytes));
    fill(none, "No output.");
    [log.hidden, none.hidden] = [!text, Boolean(text)];
    showLog(log, text.slice(-CHARACTERS_SHOWN));
  }
  return [element, update];
}

function egressCard(): [HTMLElement, (step: Step) => void] {
  const table = new Table<StepEgress & { place: number }>(
    [
      ["Decision", (each) => state(each.decision)],
      ["Kind", (each) => each.kind],
      ["Request", (each) => mono(destination({ ...each, port: portOf(each) }) || NONE), "prose"],
      ["Secret", (each) => each.secret_name ?? NONE],
      ["Count", (each) => count(each.count), "number"],
    ],
    ({ place }) => String(place),
    "",
  );
  const more = muted("These are the first. The audit log has the rest.");
  const element = card("Egress", [more], table.element);
  element.hidden = true;
  function show({ egress, has_more_egress }: Step): void {
    element.hidden = !egress.length;
    more.hidden = !has_more_egress;
    table.show(egress.map((each, place) => ({ ...each, place })));
  }
  return [element, show];
}

export function stepView(
  life: AbortSignal,
  id: string,
  recording: Recording,
  number: number,
): HTMLElement {
  const path = `/v1/sandboxes/${id}/history/${number}`;
  const [tools, body] = [row(), h("div", {}, empty("Loading…"))];
  const drawTools = redrawer(tools, (step: Step) => [
    step.undo_step && step.outcome === "succeeded" ? recording.undoButton(step.undo_step) : null,
    recording.buttons(step),
  ]);
  const drawBody = redrawer(body, (step: Step | null) => {
    if (!step) return [empty("There is no such step.")];
    return [details(id, step), ...(step.kind === "replay" ? replayReport(step) : [])];
  });
  const [output, updateOutput] = outputCard(`${path}/output`, `${id}-step-${number}`);
  const [egress, showEgress] = egressCard();

  // A step that has ended still gains a checkpoint and egress, and may lose the checkpoint.
  poll(life, 1000, async () => {
    const step = await get<Step>(path).catch(ignoring(404));
    // The cards below show what grows, so that a selection up here survives.
    const settled = step && { ...step, output_bytes: 0, egress: [] };
    drawBody(settled ?? null);
    if (!settled) return;
    drawTools(settled);
    showEgress(step);
    await updateOutput(step);
  });
  const back = link(`#/sandboxes/${id}/history`, "All steps");
  const about = card(`Step ${number}`, [back, tools], body);
  return h("div", { className: "stack" }, recording.undoOffer(life), about, output, egress);
}
