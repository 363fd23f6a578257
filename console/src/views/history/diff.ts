/** The files that differ between two steps. A comparison starts VMs, so it waits to be asked for. */
import { call } from "../../api/client";
import type { Diff, FileChange } from "../../api/types";
import { type Child, fill, h } from "../../ui/dom";
import { explain, field, input, unlessEmpty, words } from "../../ui/form";
import { bytes, count, NONE } from "../../ui/format";
import { saveAs } from "../../ui/save";
import { Table } from "../../ui/table";
import { button, card, empty, link, mono, muted, state, type Tone } from "../../ui/widgets";

const LINES_SHOWN = 10_000;
const TONES: Record<FileChange["change"], Tone> = {
  added: "good",
  modified: "busy",
  deleted: "bad",
};
const LOOKS: Partial<Record<string, string>> = { "+": "added", "-": "removed", "@": "hunk" };

function changesCard({ changes, is_cut }: Diff, span: string): HTMLElement {
  const size = (file: FileChange, amount: number | null): string =>
    file.type === "file" ? bytes(amount) : NONE;
  const table = new Table<FileChange>(
    [
      ["Change", ({ change }) => state(change, TONES[change])],
      ["Path", ({ path, type }) => mono(path, type === "directory" && "/"), "prose"],
      ["Type", ({ type }) => (type === "directory" ? "folder" : type)],
      ["Before", (file) => size(file, file.old_size), "number"],
      ["After", (file) => size(file, file.new_size), "number"],
    ],
    ({ change, path }) => `${change} ${path}`,
    "No file differs.",
  );
  table.show(changes);
  const extent = is_cut ? `. Only the first ${count(changes.length)} are listed.` : "";
  return card("Changed files", [muted(span, extent)], table.element);
}

function coloured(lines: string[]): HTMLElement[] {
  let isHeading = false; // where `---` and `+++` name a file, and are none of its lines
  return lines.map((line) => {
    if (line.startsWith("diff ")) isHeading = true;
    if (line.startsWith("@@")) isHeading = false;
    const className = isHeading ? "heading" : (LOOKS[line.charAt(0)] ?? "");
    return h("span", { className }, `${line}\n`);
  });
}

function patchCard({ patch = "", patch_is_cut }: Diff, name: string): Child {
  if (!patch && !patch_is_cut) return null;
  const lines = patch.replace(/\n$/, "").split("\n");
  const text = h("pre", { className: "patch", tabIndex: 0 });
  text.append(...coloured(lines.slice(0, LINES_SHOWN)));
  const tools = [
    patch_is_cut && muted("It lacks some files, which are too many or too large."),
    lines.length > LINES_SHOWN && muted(`The first ${count(LINES_SHOWN)} lines are shown.`),
    button("Download patch", () => saveAs(name, new Blob([patch]))),
  ];
  return card("Patch", tools, text);
}

export function diffView(life: AbortSignal, id: string, step: number): HTMLElement {
  const from = input({ type: "number", min: "1", value: String(step), required: true });
  const to = input({ type: "number", min: "1", placeholder: "now" });
  const paths = input({ placeholder: "everything" });
  const submit = h("button", { className: "primary" }, "Compare");
  const form = h(
    "form",
    { className: "comparison" },
    field("From step", from, { api: "from" }),
    field("To step", to, { api: "to" }),
    field("Only these paths", paths, { api: "paths" }),
    submit,
  );
  const alert = h("p", { className: "failure", role: "alert" });
  const results = h("div", { className: "stack" });

  async function compare(): Promise<Child[]> {
    const json = {
      from: from.valueAsNumber,
      to: to.valueAsNumber || undefined,
      paths: unlessEmpty(words(paths)),
      patch: true,
    };
    const options = { json, onlyReads: true, signal: life };
    const diff = await call<Diff>("POST", `/v1/sandboxes/${id}:diff`, options);
    const span = `From step ${json.from} to ${json.to ? `step ${json.to}` : "now"}`;
    return [changesCard(diff, span), patchCard(diff, `${id}-from-${json.from}.patch`)];
  }

  async function run(): Promise<void> {
    submit.ariaBusy = "true";
    fill(alert);
    fill(results, empty("Comparing…"));
    try {
      fill(results, ...(await compare()));
    } catch (error) {
      fill(results);
      fill(alert, explain(form, error));
    }
    submit.ariaBusy = null;
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    if (!submit.ariaBusy) void run();
  };
  const back = link(`#/sandboxes/${id}/history`, "All steps");
  return h("div", { className: "stack" }, card("Diff", [back], form, alert), results);
}
