/** Arranges sandboxes by who was forked from whom. A deleted ancestor keeps its place. */
import type { Ancestor, Sandbox } from "../api/types";
import { h } from "../ui/dom";
import { shortId } from "../ui/format";
import { link, mono, muted, state } from "../ui/widgets";

const DEPTH_SHOWN = 12;

type Guide = "through" | "blank" | "tee" | "corner";

interface Member extends Ancestor {
  /** Missing if it is deleted. */
  sandbox?: Sandbox;
  parentId?: string;
}

export interface Branch extends Member {
  /** The lines to its left, one for each generation. */
  guides: Guide[];
  /** The id of its eldest ancestor. */
  family: string;
}

/** The nearest first. A fork of release 0.1.0 knows only its parent's id. */
function ancestorsOf({ ancestors, parent_id, created_at }: Sandbox): Ancestor[] {
  if (ancestors.length || !parent_id) return ancestors;
  return [{ id: parent_id, name: null, created_at }];
}

function membersOf(sandboxes: Sandbox[]): Map<string, Member> {
  const members = new Map<string, Member>();
  for (const sandbox of sandboxes) {
    const { id, name, created_at } = sandbox;
    const ancestors = ancestorsOf(sandbox);
    members.set(id, { id, name, created_at, sandbox, parentId: ancestors[0]?.id });
    for (const [index, ancestor] of ancestors.entries()) {
      const known = members.get(ancestor.id);
      const parentId = known?.parentId ?? ancestors[index + 1]?.id;
      members.set(ancestor.id, { ...ancestor, ...known, parentId });
    }
  }
  return members;
}

function newestFirst(a: Member, b: Member): number {
  return Date.parse(b.created_at) - Date.parse(a.created_at) || (a.id < b.id ? 1 : -1);
}

/** The forks of each member that is shown, newest first. The roots are under `undefined`. */
function forksOf(
  members: Map<string, Member>,
  isShown: (member: Member) => boolean,
): Map<string | undefined, Member[]> {
  const forks = new Map<string | undefined, Member[]>();
  for (const member of [...members.values()].filter(isShown).sort(newestFirst)) {
    let parent = members.get(member.parentId ?? "");
    while (parent && !isShown(parent)) parent = members.get(parent.parentId ?? "");
    const siblings = forks.get(parent?.id) ?? [];
    siblings.push(member);
    forks.set(parent?.id, siblings);
  }
  return forks;
}

/** Families newest first; within one, each parent and then its forks, the oldest first. */
export function forkTree(sandboxes: Sandbox[], matches?: (sandbox: Sandbox) => boolean): Branch[] {
  const isShown = ({ sandbox }: Member): boolean => !matches || (!!sandbox && matches(sandbox));
  const forks = forksOf(membersOf(sandboxes), isShown);

  /* Of a line of deleted sandboxes with one fork each, only the last is worth a row. */
  function lastOfLine(member: Member): Member {
    const [only, other] = forks.get(member.id) ?? [];
    return member.sandbox || !only || other || only.sandbox ? member : lastOfLine(only);
  }

  const roots = forks.get(undefined) ?? [];
  const waiting = roots.map((root): Branch => ({ ...root, guides: [], family: root.id })).reverse();
  const tree: Branch[] = [];
  for (let branch; (branch = waiting.pop());) {
    tree.push(branch);
    const above = branch.guides
      .slice(0, DEPTH_SHOWN)
      .map((guide): Guide => (guide === "tee" || guide === "through" ? "through" : "blank"));
    for (const [index, fork] of (forks.get(branch.id) ?? []).entries()) {
      const guides: Guide[] = [...above, index ? "tee" : "corner"];
      waiting.push({ ...lastOfLine(fork), guides, family: branch.family });
    }
  }
  return tree;
}

export function branchLabel(branch: Branch, currentId?: string): HTMLElement {
  const { id, guides } = branch;
  const text = branch.name ?? mono(shortId(id));
  const name = branch.sandbox ? link(`#/sandboxes/${id}`, text) : muted(text);
  name.ariaCurrent = id === currentId ? "true" : null;
  if (guides.length) name.ariaDescription = `fork, generation ${guides.length}`;
  const lines = guides.map((guide) => h("span", { className: `guide ${guide}` }));
  return h("div", { className: "branch" }, ...lines, name);
}

export function branchState({ sandbox }: Branch): HTMLElement {
  const element = state(sandbox?.state ?? "deleted");
  element.title = sandbox?.state_reason?.message ?? "";
  return element;
}
