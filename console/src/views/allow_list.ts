/** What a sandbox's policy allows and denies. */
import { allow, disallow, readPolicy } from "../api/policy";
import { describeSelector, selectorFor } from "../api/selectors";
import type { Policy, Selector } from "../api/types";
import { ask } from "../ui/dialog";
import { type Child, h, redrawer } from "../ui/dom";
import { field, input, words } from "../ui/form";
import { poll } from "../ui/poll";
import { about, button, card, facts, row, tag } from "../ui/widgets";

interface Rule {
  selector: Selector;
  isRemoved: boolean;
}

export function portsInput(properties: Partial<HTMLInputElement> = {}): HTMLInputElement {
  const pattern = "[\\s,]*(\\d+[\\s,]+)*\\d*";
  return input({ pattern, title: "Numbers, such as 443 or 80, 443", ...properties });
}

function addRule(sandboxId: string): Promise<boolean> {
  const [host, ports] = [input({ required: true }), portsInput()];
  const body = [
    field("Host", host, { hint: "A name, a *.wildcard, an address or a range." }),
    field("Ports", ports, {
      hint: "Only these open. Without any, a name gets 80 and 443, and an address every port.",
    }),
  ];
  const action = (): Promise<void> =>
    allow(sandboxId, selectorFor(host.value.trim(), words(ports).map(Number)));
  return ask({ heading: "Allow a host", body, verb: "Allow", action });
}

/** Those that are shown keep their places, removed or not, and new ones follow. */
function inPlace(shown: Rule[], selectors: Selector[]): Rule[] {
  const before = new Set(shown.map(({ selector }) => describeSelector(selector)));
  const after = new Set(selectors.map(describeSelector));
  const added = selectors.filter((selector) => !before.has(describeSelector(selector)));
  const all = [...shown.map(({ selector }) => selector), ...added];
  return all.map((selector) => ({ selector, isRemoved: !after.has(describeSelector(selector)) }));
}

export function allowList(life: AbortSignal, sandboxId: string): HTMLElement {
  let rules: Rule[] = [];

  function removable({ selector, isRemoved }: Rule): HTMLElement {
    const rule = describeSelector(selector);
    const remove = button("Remove", () => disallow(sandboxId, selector).then(refresh), "quiet");
    const element = tag(isRemoved ? h("del", {}, rule) : rule, about(rule, remove));
    element.classList.toggle("removed", isRemoved);
    return element;
  }

  function summary([{ egress, profiles = [] }, allowed]: [Policy, Rule[]]): Child[] {
    const denied = egress.deny.map((selector) => tag(describeSelector(selector)));
    return [
      facts([
        ["By default", egress.default_action],
        ["Allowed", allowed.length ? row(...allowed.map(removable)) : "nothing"],
        ["Denied", denied.length > 0 && row(...denied)],
        ["Profiles", profiles.join(", ")],
      ]),
    ];
  }

  const content = h("div");
  const draw = redrawer(content, summary);
  const refresh = poll(life, 2000, async () => {
    const policy = await readPolicy(sandboxId);
    // Under the pointer no rule moves, or a second click would remove the next one.
    rules = inPlace(content.matches(":hover") ? rules : [], policy.egress.allow);
    draw([policy, rules]);
  });
  content.onpointerleave = refresh;
  return card("Policy", [button("Add a rule", () => addRule(sandboxId).then(refresh))], content);
}
