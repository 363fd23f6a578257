/** Steps in words, for the timeline and for a step's page alike. */
import type { Step, StepEgress } from "../../api/types";
import type { Child } from "../../ui/dom";
import { count, shortId } from "../../ui/format";
import { link, state, type Tone } from "../../ui/widgets";

const CAUSES: Partial<Record<string, string>> = {
  waits_for_reply: "while it waited for a reply",
  waits_for_input: "while it waited for input",
  before_rewind: "before a rewind",
  requested: "for a diff or a replay",
};

export function stepLink(sandboxId: string, step: number, label: Child): HTMLAnchorElement {
  return link(`#/sandboxes/${sandboxId}/history/${step}`, label);
}

export function sandboxLink(id: string): HTMLAnchorElement {
  return link(`#/sandboxes/${id}`, shortId(id));
}

/** As a shell would read it, so that the bounds of each argument show. */
function quoted(argument: string): string {
  if (/^[\w@%+=:,./-]+$/.test(argument)) return argument;
  return `'${argument.replaceAll("'", "'\\''")}'`;
}

export function destination({ method, host, port, path }: Partial<Step | StepEgress>): string {
  return [method && `${method} `, host, port && `:${port}`, path].filter(Boolean).join("");
}

function change(step: Step): string {
  const settings = [step.metadata && "metadata", step.auto_lifecycle && "idle policy"];
  const parts = [
    step.action?.replaceAll("_", " "),
    step.path,
    step.new_path && `to ${step.new_path}`,
    step.template && `from ${step.parent_id ? shortId(step.parent_id) : step.template}`,
    step.snapshot_id && shortId(step.snapshot_id),
    step.at_step && `at step ${step.at_step}`,
    settings.filter(Boolean).join(" and "),
  ];
  return parts.filter(Boolean).join(" ");
}

/** What was done. */
export function deed(step: Step): string {
  if (step.command) return step.command.map(quoted).join(" ") || "a login shell";
  switch (step.kind) {
    case "approval":
      return `${step.action?.replaceAll("_", " ") ?? ""} ${destination(step)}`;
    case "checkpoint":
      return `checkpoint ${CAUSES[step.cause ?? ""] ?? ""}`;
    case "policy":
      return "change the network policy";
    case "purge":
      return "delete the earlier steps";
    case "replay":
      return `replay ${shortId(step.source_id ?? "")} from step ${step.from_step ?? 1}`;
    case "rewind":
      return `rewind to step ${step.to_step ?? ""}`;
    default:
      return (step.action === "monitor" ? step.state : change(step)) || step.kind;
  }
}

export function outcome(step: Step): HTMLElement {
  const code = step.exit_code ?? 0;
  const wordings: Partial<Record<string, [string, Tone]>> = {
    running: ["running", "busy"],
    exited: [`exit ${code}`, code ? "bad" : "good"],
    signaled: [`signal ${code - 128}`, "bad"],
    timed_out: ["timed out", "bad"],
    interrupted: ["interrupted", "idle"],
  };
  const [text, tone] = wordings[step.outcome] ?? [step.outcome];
  return state(text, tone);
}

/** The hosts that got this decision, or "" if there are none. */
export function hostsWith(decision: StepEgress["decision"], { egress }: Step): string {
  const SHOWN = 3;
  const decided = egress.filter((each) => each.decision === decision);
  const hosts = [...new Set(decided.map(({ host, kind }) => host ?? kind))];
  const rest = hosts.length > SHOWN ? ` and ${count(hosts.length - SHOWN)} more` : "";
  return hosts.slice(0, SHOWN).join(", ") + rest;
}
