/** The forms that each change one thing in a sandbox's policy. */
import { addSelector, ALLOWED, changePolicy, DENIED, EXEMPT } from "../api/policy";
import { gitSelectorFromText, selectorFromText } from "../api/selector_text";
import type { Policy, Selector } from "../api/types";
import { ask } from "../ui/dialog";
import { type Child, h } from "../ui/dom";
import { checkbox, field, input, optional, pair, portsInput, unlessEmpty, words } from "../ui/form";
import { select } from "../ui/widgets";

const HOST_HINT = "A name, a *.wildcard, an address, a range, or a rule as --allow takes it.";
const EVERY_PORT = "Without any, every port.";

/** What was typed in the host's field and in the other fields adds up. */
function hostFields(portsHint: string, mayBeNarrow = true): [Child[], () => Selector] {
  const [host, ports] = [input({ required: true }), portsInput()];
  const [methods, paths] = [input({ placeholder: "all" }), input({ placeholder: "all" })];
  function read(): Selector {
    const typed = selectorFromText(host.value);
    const upper = words(methods).map((method) => method.toUpperCase());
    return {
      ...typed,
      ports: unlessEmpty([...(typed.ports ?? []), ...words(ports).map(Number)]),
      methods: unlessEmpty([...(typed.methods ?? []), ...upper]),
      // A comma can be part of a path, unless a path begins after it.
      paths: unlessEmpty([
        ...(typed.paths ?? []),
        ...paths.value.split(/,?\s+|,(?=\/)/).filter(Boolean),
      ]),
    };
  }
  const fields = [
    field("Host", host, { hint: HOST_HINT }),
    field("Ports", ports, { hint: portsHint }),
    mayBeNarrow && field("Methods", methods, { hint: "Such as GET, HEAD." }),
    mayBeNarrow && field("Paths", paths, { hint: "Each covers itself and everything under it." }),
  ];
  return [fields, read];
}

export function allowHost(id: string): Promise<boolean> {
  const [body, read] = hostFields(
    "Only these open. Without any, a name gets 80 and 443, and an address every port.",
  );
  const action = (): Promise<void> => addSelector(id, ALLOWED, read());
  return ask({ heading: "Allow a host", body, verb: "Allow", action });
}

export function denyHost(id: string): Promise<boolean> {
  const [body, read] = hostFields(EVERY_PORT);
  const action = (): Promise<void> => addSelector(id, DENIED, read());
  return ask({ heading: "Deny a host", body, verb: "Deny", action });
}

export function exemptHost(id: string): Promise<boolean> {
  const [fields, read] = hostFields(EVERY_PORT, false);
  const note = h("p", {}, "The gateway relays its TLS unopened. It must be allowed as well.");
  const action = (): Promise<void> => addSelector(id, EXEMPT, read());
  return ask({ heading: "Exempt a host", body: [note, ...fields], verb: "Exempt", action });
}

export function allowRepository(id: string): Promise<boolean> {
  const [repository, write] = [input({ required: true }), input()];
  const branches = input({ placeholder: "all, and tags", disabled: true });
  write.onchange = () => (branches.disabled = !write.checked);
  const body = [
    field("Repository", repository, { hint: "HOST/OWNER/NAME, or HOST/OWNER for all under it." }),
    checkbox("Allow pushing too", write),
    field("Branches", branches, { hint: "Those that it may push to, such as agent/*, dev." }),
  ];
  function action(): Promise<void> {
    const selector = gitSelectorFromText(repository.value);
    if (write.checked) {
      selector.write = true;
      selector.branches = unlessEmpty([...(selector.branches ?? []), ...words(branches)]);
    }
    return addSelector(id, ALLOWED, selector);
  }
  return ask({ heading: "Allow a git repository", body, verb: "Allow", action });
}

export function allowNeighbour(id: string): Promise<boolean> {
  const [sandbox, ports] = [input({ required: true }), portsInput({ required: true })];
  const name = input({ placeholder: "its name" });
  const body = [
    pair(
      field("Sandbox", sandbox, { hint: "Its name or id." }),
      field("Ports", ports, { hint: "Only these open." }),
    ),
    field("Known as", name, { hint: "The guest reaches it at NAME.sandbox.internal." }),
  ];
  const action = (): Promise<void> =>
    addSelector(id, ALLOWED, {
      sandbox: sandbox.value.trim(),
      name: optional(name),
      ports: words(ports).map(Number),
    });
  return ask({ heading: "Allow another sandbox", body, verb: "Allow", action });
}

export function changeDefault(id: string, { egress }: Policy): Promise<boolean> {
  const label = "What no rule covers";
  const choice = select(label, [
    ["deny", "deny: it is refused"],
    ["ask", "ask: it waits for a person's answer"],
    ["allow", "allow: it may go to any public address"],
  ]);
  choice.value = egress.default_action;
  const action = (): Promise<void> =>
    changePolicy(id, (policy) => (policy.egress.default_action = choice.value));
  return ask({ heading: "Change the default", body: [field(label, choice)], verb: "Save", action });
}

export function changeInterception(id: string, shown: Policy): Promise<boolean> {
  const isOn = input({ checked: shown.tls_interception === "on" });
  const body = [
    checkbox("Intercept TLS", isOn),
    h(
      "p",
      { className: "muted" },
      "Secrets and rules for requests need it. Without it, a rule for a name admits TLS only to an exempt host.",
    ),
  ];
  const action = (): Promise<void> =>
    changePolicy(id, (policy) => (policy.tls_interception = isOn.checked ? "on" : "off"));
  return ask({ heading: "Change TLS interception", body, verb: "Save", action });
}

export function addProfile(id: string): Promise<boolean> {
  const name = input({ required: true });
  const body = [field("Name", name, { hint: "A set of rules that the operator has defined." })];
  const action = (): Promise<void> =>
    changePolicy(id, (policy) => {
      policy.profiles = [...new Set(policy.profiles).add(name.value.trim())];
    });
  return ask({ heading: "Add a profile", body, verb: "Add", action });
}

export function removeProfile(id: string, name: string): Promise<void> {
  return changePolicy(id, (policy) => {
    policy.profiles = policy.profiles?.filter((each) => each !== name);
  });
}
