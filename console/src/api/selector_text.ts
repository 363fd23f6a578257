/** Selectors as the command line writes them. See src/client/selector_text.c. */
import { listedPorts, selectorFor, targetOf } from "./selectors";
import type { Selector } from "./types";

/* After an address, a first segment of only digits is the length of a range, and no path. */
const DESTINATION = /^([\d.]+\/\d+(?=$|[:/])|[^:/]+)(?::(\d+(?:,\d+)*))?(\/.*)?$/;
const REPOSITORY = /^(?:https:\/\/)?([^/@]+\/[^/:][^:]*)(:write(?:=(.+))?)?$/;

function listed(before: string, items?: (string | number)[]): string {
  return items?.length ? before + items.join(",") : "";
}

/** A git rule gets a word of its own, or it would read as a rule for a path. */
export function describeSelector(selector: Selector): string {
  return [
    selector.git && "git ",
    selector.methods && `${selector.methods.join(",")} `,
    targetOf(selector),
    listed(":", listedPorts(selector)),
    listed("", selector.paths),
    selector.write ? ":write" : "",
    listed("=", selector.branches),
  ].join("");
}

/** Equal for selectors that say the same. The text hides a neighbour's id, and commas in paths. */
export function selectorKey(selector: Selector): string {
  return JSON.stringify([describeSelector(selector), selector.sandbox, selector.paths]);
}

/** Reads `[METHOD,... ]HOST[:PORT,...][/PATH]`. The server judges the parts. */
export function selectorFromText(text: string): Selector {
  const parts = text.trim().split(/\s+/);
  const [, host, ports, path] = DESTINATION.exec(parts.pop() ?? "") ?? [];
  if (!host)
    throw new Error("give a host such as api.example.com, *.example.com:22 or 192.0.2.0/24");
  const methods = parts.join().toUpperCase().split(",").filter(Boolean);
  return {
    ...selectorFor(host, ports?.split(",").map(Number)),
    methods: methods.length ? methods : undefined,
    paths: path ? [path] : undefined,
  };
}

/** Reads `HOST/PATH[:write[=BRANCH,...]]`. It may hold a password, so no error repeats it. */
export function gitSelectorFromText(text: string): Selector {
  const [, git, write, branches] = REPOSITORY.exec(text.trim()) ?? [];
  if (!git) throw new Error("give a repository such as git.example.com/team/app, with no login");
  return { git, write: write ? true : undefined, branches: branches?.split(",") };
}
