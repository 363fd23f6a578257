/** What a sandbox's policy allows, denies and intercepts. */
import { ALLOWED, DENIED, EXEMPT, removeSelector, type SelectorList } from "../api/policy";
import { describeSelector, selectorKey } from "../api/selector_text";
import type { Policy, Selector } from "../api/types";
import { type Child, h, redrawer } from "../ui/dom";
import { shortId } from "../ui/format";
import { inPlace, type Placed } from "../ui/in_place";
import { about, button, card, facts, link, muted, row, state, tag } from "../ui/widgets";
import * as forms from "./policy_forms";
import { editAsJson } from "./policy_json";

interface Part {
  element: HTMLElement;
  show: (policy: Policy, isHeld: boolean) => void;
}

/** One of the policy's lists. */
interface Entries<T> {
  of: (policy: Policy) => T[];
  keyOf: (entry: T) => string;
  describe: (entry: T) => string;
  note?: (entry: T) => Child;
  remove: (entry: T) => Promise<void>;
}

function value(draw: (policy: Policy) => Child): Part {
  const element = h("div");
  return { element, show: redrawer(element, (policy: Policy) => [draw(policy)]) };
}

function removable<T>(entries: Entries<T>, changed: () => void): Part {
  function draw({ item, isGone }: Placed<T>): HTMLElement {
    const text = entries.describe(item);
    const remove = button("Remove", () => entries.remove(item).then(changed), "quiet");
    const entry = tag(
      isGone ? h("del", {}, text) : text,
      entries.note?.(item),
      about(text, remove),
    );
    entry.classList.toggle("removed", isGone);
    return entry;
  }

  const element = row();
  const redraw = redrawer(element, (all: Placed<T>[]) =>
    all.length ? all.map(draw) : [muted("none")],
  );
  let shown: Placed<T>[] = [];
  function show(policy: Policy, isHeld: boolean): void {
    shown = inPlace(isHeld ? shown : [], entries.of(policy), entries.keyOf);
    redraw(shown);
  }
  return { element, show };
}

function neighbourLink({ sandbox }: Selector): Child {
  return sandbox && muted(" (", link(`#/sandboxes/${sandbox}`, shortId(sandbox)), ")");
}

function selectors(id: string, list: SelectorList): Entries<Selector> {
  return {
    of: list,
    keyOf: selectorKey,
    describe: describeSelector,
    note: neighbourLink,
    remove: (selector) => removeSelector(id, list, selector),
  };
}

function profiles(id: string): Entries<string> {
  return {
    of: (policy) => policy.profiles ?? [],
    keyOf: String,
    describe: String,
    remove: (name) => forms.removeProfile(id, name),
  };
}

/** Stands beside the default action, since it limits that and every allow rule. */
function readOnlyNote({ read_only }: Policy): Child {
  if (!read_only) return null;
  const except = read_only.except?.map(describeSelector).join(", ");
  return muted(`The network is read-only${except ? `, except for ${except}` : ""}.`);
}

/** Returns the card, and the way to show a policy in it. */
export function policyCard(id: string, changed: () => void): [HTMLElement, (p: Policy) => void] {
  let latest: Policy | undefined;
  function tool(label: string, form: (id: string, policy: Policy) => Promise<unknown>): Child {
    return button(label, () => latest && form(id, latest).then(changed));
  }

  const lines: [name: string, part: Part, ...tools: Child[]][] = [
    [
      "By default",
      value((policy) => row(state(policy.egress.default_action), readOnlyNote(policy))),
      tool("Change the default", forms.changeDefault),
    ],
    [
      "Allowed",
      removable(selectors(id, ALLOWED), changed),
      tool("Allow a host", forms.allowHost),
      tool("Allow a repository", forms.allowRepository),
      tool("Allow a sandbox", forms.allowNeighbour),
    ],
    ["Denied", removable(selectors(id, DENIED), changed), tool("Deny a host", forms.denyHost)],
    [
      "TLS interception",
      value((policy) => policy.tls_interception),
      tool("Change interception", forms.changeInterception),
    ],
    [
      "Not intercepted",
      removable(selectors(id, EXEMPT), changed),
      tool("Exempt a host", forms.exemptHost),
    ],
    ["Profiles", removable(profiles(id), changed), tool("Add a profile", forms.addProfile)],
  ];
  const content = facts(
    lines.map(([name, { element }, ...tools]) => [
      name,
      h("div", { className: "setting" }, element, h("div", { className: "row tools" }, ...tools)),
    ]),
  );

  function show(policy: Policy): void {
    latest = policy;
    // Under the pointer no rule moves, or a second click would remove the next one.
    const isHeld = content.matches(":hover");
    for (const [, part] of lines) part.show(policy, isHeld);
  }
  content.onpointerleave = changed;
  const element = card("Policy", [tool("Edit as JSON", editAsJson)], content);
  element.classList.add("policy");
  return [element, show];
}
