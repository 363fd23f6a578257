/** Values as text. */
import { UnknownOutcome } from "../api/errors";
import type { Resources, Sandbox, Scope } from "../api/types";

export const NONE = "–";
export const MIB = 2 ** 20;

export function bytes(count: number | null | undefined): string {
  if (count === null || count === undefined) return NONE;
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  const value = count / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[power] ?? ""}`;
}

/** Local time, without the date if that is today's. */
export function time(stamp: string | null | undefined): string {
  const date = new Date(stamp ?? NaN);
  if (isNaN(date.getTime())) return NONE;
  const isToday = date.toDateString() === new Date().toDateString();
  // Sweden writes them as ISO 8601 does.
  return isToday
    ? date.toLocaleTimeString("sv")
    : date.toLocaleString("sv", { dateStyle: "short", timeStyle: "short" });
}

export function count(amount: number): string {
  return amount.toLocaleString("en");
}

/** None stands for all. */
export function ports(numbers: number[]): string {
  if (!numbers.length) return "every port";
  return `${numbers.length > 1 ? "ports" : "port"} ${numbers.join(", ")}`;
}

export function span(seconds: number): string {
  const parts = [
    [Math.floor(seconds / 86_400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "min"],
    [seconds % 60, "s"],
  ];
  return parts.flatMap((part) => (part[0] ? part : [])).join(" ") || "0 s";
}

export function duration(from: string, to: string | null): string {
  return to ? span(Math.round((Date.parse(to) - Date.parse(from)) / 1000)) : NONE;
}

/** Ids begin with their time, so it is the end that tells them apart. */
export function shortId(id: string): string {
  return `${id.slice(0, id.indexOf("_") + 1)}…${id.slice(-8)}`;
}

export function title(sandbox: Pick<Sandbox, "id" | "name">): string {
  return sandbox.name ?? shortId(sandbox.id);
}

export function size({ vcpu, memory_mib }: Resources): string {
  return vcpu && memory_mib ? `${vcpu} vCPU · ${bytes(memory_mib * MIB)}` : NONE;
}

export function platform(host: { vmm: string | null; accelerator: string | null }): string {
  if (!host.vmm) return NONE;
  return `${host.vmm}, ${host.accelerator === "kvm" ? "KVM" : "emulated"}`;
}

export function scope({ project, user, sandbox_id }: Scope): string {
  const parts = [
    project && `project ${project}`,
    user && `user ${user}`,
    sandbox_id && shortId(sandbox_id),
  ];
  return parts.filter(Boolean).join(", ") || "organisation";
}

export function problem(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The server's messages begin in lower case, and have no full stop. */
export function sentence(text: string): string {
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/\.?$/, ".");
}

/** Says "failed" only of what is known to have failed. */
export function failure(attempt: string, error: unknown): string {
  return `${attempt}${error instanceof UnknownOutcome ? "" : " failed"}: ${problem(error)}`;
}
