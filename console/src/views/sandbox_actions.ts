/** The buttons that change a sandbox, each enabled in the states where it applies. */
import { operate } from "../api/operations";
import type { Sandbox } from "../api/types";
import { go } from "../router";
import { ask, confirm } from "../ui/dialog";
import { field, input, optional } from "../ui/form";
import { title } from "../ui/format";
import { button, row } from "../ui/widgets";
import { resize } from "./resize";

const WITH_MEMORY = ["running", "paused", "suspended"];
const WITH_DISK = [...WITH_MEMORY, "stopped", "failed"];

type Action = (path: string, sandbox: Sandbox) => Promise<unknown>;

function verb(name: string): Action {
  return (path) => operate("POST", `${path}:${name}`);
}

const fork: Action = (path) => {
  const count = input({ type: "number", min: "1", max: "100", value: "1", required: true });
  const hint = "Each runs on with this sandbox's memory and disk.";
  return ask({
    heading: "Fork",
    body: [field("Copies", count, { hint, api: "count" })],
    verb: "Fork",
    action: () => operate("POST", `${path}:fork`, { json: { count: count.valueAsNumber } }),
  });
};

const snapshot: Action = (path) => {
  const label = input();
  return ask({
    heading: "Take a snapshot",
    body: [field("Label", label, { api: "label" })],
    verb: "Snapshot",
    action: () => operate("POST", `${path}/snapshots`, { json: { label: optional(label) } }),
  });
};

const stop: Action = (path, sandbox) =>
  confirm("Stop", title(sandbox), "Its processes and memory are lost. Its disk is kept.", () =>
    operate("POST", `${path}:stop`),
  );

const remove: Action = async (path, sandbox) => {
  const consequence =
    "Its memory, disk and automatic snapshots are lost. Its forks stay, and the snapshots that you took are kept on the Snapshots page.";
  if (await confirm("Delete", title(sandbox), consequence, () => operate("DELETE", path)))
    go("#/sandboxes");
};

/* The first changes its meaning rather than give way to another, so that it keeps the focus. */
const BUTTONS: { label: string; from?: string[]; action: Action }[][] = [
  [
    { label: "Pause", from: ["running"], action: verb("pause") },
    { label: "Wake", from: ["paused", "suspended"], action: verb("wake") },
    { label: "Start", from: ["stopped", "failed"], action: verb("start") },
  ],
  [{ label: "Suspend", from: ["running", "paused"], action: verb("suspend") }],
  [{ label: "Stop", from: WITH_MEMORY, action: stop }],
  [{ label: "Fork", from: WITH_MEMORY, action: fork }],
  [{ label: "Snapshot", from: WITH_DISK, action: snapshot }],
  [{ label: "Resize", from: WITH_DISK, action: resize }],
  [{ label: "Delete", action: remove }],
];

export function sandboxActions(changed: () => void): [HTMLElement, (sandbox: Sandbox) => void] {
  const slots = BUTTONS.map((choices) => {
    let run: (() => Promise<unknown>) | undefined;
    const label = choices[0]?.label ?? "";
    const element = button(
      label,
      () => run?.().finally(changed),
      label === "Delete" ? "danger" : "",
    );
    element.ariaDisabled = "true";
    function update(sandbox: Sandbox): void {
      const choice = choices.find(({ from }) => from?.includes(sandbox.state) ?? true);
      run = choice && (() => choice.action(`/v1/sandboxes/${sandbox.id}`, sandbox));
      element.ariaDisabled = String(!choice);
      if (choice && choice.label !== element.textContent) element.textContent = choice.label;
    }
    return { element, update };
  });
  return [
    row(...slots.map(({ element }) => element)),
    (sandbox) => slots.forEach(({ update }) => update(sandbox)),
  ];
}
