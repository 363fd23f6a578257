/** The rules of a sandbox's policy that put secrets into its requests. */
import { list } from "../api/client";
import { changePolicy } from "../api/policy";
import { describeSelector } from "../api/selector_text";
import { selectorOfCredentialRule, standing } from "../api/selectors";
import type {
  CredentialRule,
  HeaderBinding,
  Policy,
  Sandbox,
  Secret,
  SecretReference,
} from "../api/types";
import { ask, confirm } from "../ui/dialog";
import { type Child, h } from "../ui/dom";
import { checkbox, input } from "../ui/form";
import { poll } from "../ui/poll";
import { Table } from "../ui/table";
import { about, button, card, mono, muted, row } from "../ui/widgets";
import { bindSecret, EXCLUSIVE } from "./bind_secret";

interface Line {
  place: number;
  rule: CredentialRule;
  bindings: string[];
  isUnlisted: boolean;
}

function describeHeader(binding: HeaderBinding, secret: string): string {
  const { header_name, value, value_template, basic_username } = binding;
  const basic = typeof basic_username === "string" ? `Basic ${basic_username}:${secret}` : secret;
  const filled = value_template?.split("${secret}").join(secret);
  return `${header_name}: ${value ?? filled ?? basic}`;
}

function describeBindings(rule: CredentialRule, secrets: Secret[]): string[] {
  function named({ secret, credential_reference_id: id = "" }: SecretReference): string {
    return `‹${secret ?? secrets.find((each) => each.id === id)?.name ?? id}›`;
  }
  return [
    ...(rule.credential_header_bindings ?? []).map((each) => describeHeader(each, named(each))),
    ...(rule.credential_placeholders ?? []).map((each) => `${named(each)} for $${each.env}`),
    ...(rule.aws_signature ? [`AWS signature by ${named(rule.aws_signature)}`] : []),
  ];
}

function isUnlisted(policy: Policy, { destination }: CredentialRule): boolean {
  const { exact_host: host, port } = destination;
  if (!host) return false;
  return standing(policy, { host, port: port ?? 443, isPrivate: false }).verdict === "unlisted";
}

function requests({ rule, isUnlisted }: Line): Child {
  const text = describeSelector(selectorOfCredentialRule(rule));
  return h("div", {}, mono(text), isUnlisted && h("div", {}, muted("No allow rule names it.")));
}

function flags({ rule }: Line): string {
  return [rule.exclusive && "exclusive", rule.final && "final"].filter(Boolean).join(", ");
}

/** Ids need not be unique, so a rule is known by all that it says. Null removes it. */
function replaceRule(id: string, rule: CredentialRule, by: CredentialRule | null): Promise<void> {
  return changePolicy(id, ({ network_credential_rules: rules }) => {
    const place = rules.findIndex((each) => JSON.stringify(each) === JSON.stringify(rule));
    if (place < 0) throw new Error("someone else has changed or removed that rule");
    rules.splice(place, 1, ...(by ? [by] : []));
  });
}

function change(id: string, rule: CredentialRule): Promise<boolean> {
  const [exclusive, final] = [input({ checked: rule.exclusive }), input({ checked: rule.final })];
  const body = [
    checkbox(EXCLUSIVE, exclusive),
    checkbox("Final: no later rule applies where this one does", final),
  ];
  const action = (): Promise<void> =>
    replaceRule(id, rule, {
      ...rule,
      exclusive: exclusive.checked || undefined,
      final: final.checked || undefined,
    });
  return ask({ heading: `Change the rule ${rule.rule_id}`, body, verb: "Save", action });
}

function remove(id: string, rule: CredentialRule): Promise<boolean> {
  const consequences = [
    `It no longer applies to ${describeSelector(selectorOfCredentialRule(rule))}, and open requests that carry its credentials are cut off.`,
    rule.exclusive && "The guest may then send credentials of its own to that host.",
  ];
  return confirm("Remove", `the rule ${rule.rule_id}`, consequences, () =>
    replaceRule(id, rule, null),
  );
}

/** Returns the card, and the way to show a policy in it. */
export function credentialsCard(
  life: AbortSignal,
  sandbox: Sandbox,
  changed: () => void,
): [HTMLElement, (policy: Policy) => void] {
  function actions({ rule }: Line): Child {
    const changing = button("Change", () => change(sandbox.id, rule).then(changed));
    const removing = button("Remove", () => remove(sandbox.id, rule).then(changed), "danger");
    return row(...[changing, removing].map((each) => about(`the rule ${rule.rule_id}`, each)));
  }

  const table = new Table<Line>(
    [
      ["Rule", ({ rule }) => mono(rule.rule_id), "whole"],
      ["Requests", requests, "prose"],
      ["They get", ({ bindings }) => mono(...bindings.map((text) => h("div", {}, text))), "prose"],
      ["Options", flags],
      ["Actions", actions, "actions"],
    ],
    ({ place, rule }) => JSON.stringify([place, rule]),
    "No secret is put into its requests.",
  );

  let latest: Policy | undefined;
  let secrets: Secret[] = [];
  function show(policy: Policy): void {
    latest = policy;
    table.show(
      policy.network_credential_rules.map((rule, place) => ({
        place,
        rule,
        bindings: describeBindings(rule, secrets),
        isUnlisted: isUnlisted(policy, rule),
      })),
    );
  }
  // For the names of the secrets that rules give by id.
  poll(life, 30_000, async () => {
    secrets = await list<Secret>("/v1/secrets");
    if (latest) show(latest);
  });
  const bind = button("Bind a secret", () => bindSecret(sandbox).then(changed));
  return [card("Credential rules", [bind], table.element), show];
}
