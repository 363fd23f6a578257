/** The form that adds a credential rule for a stored secret. */
import { list } from "../api/client";
import { addOnce, changePolicy } from "../api/policy";
import { secretsOf } from "../api/scope";
import { matchesHost, selectorFor, selectorOfCredentialRule } from "../api/selectors";
import type { Bindings, CredentialRule, Sandbox, Secret } from "../api/types";
import { untilNavigation } from "../router";
import { ask } from "../ui/dialog";
import { type Child, fill, h } from "../ui/dom";
import { checkbox, field, input, optional, pair, unlessEmpty, words } from "../ui/form";
import { select } from "../ui/widgets";

export const EXCLUSIVE = "Exclusive: refuse any other credential to this host";
const ANY_HOST = "*";

/** One way for a secret to get into a request. */
type Way = (secret: string) => { fields: Child[]; read: () => Bindings };

const placeholder: Way = (secret) => {
  const env = input({ required: true, value: secret.replace(/\W|^(?=\d)/g, "_") });
  const hint = "It holds a placeholder, which the gateway replaces in any header.";
  return {
    fields: [field("Variable", env, { hint })],
    read: () => ({ credential_placeholders: [{ env: env.value.trim(), secret }] }),
  };
};

const header: Way = (secret) => {
  const name = input({ required: true, value: "authorization" });
  const template = input({ value: "Bearer ${secret}", placeholder: "${secret}" });
  return {
    fields: [pair(field("Header name", name), field("Template", template))],
    read: () => ({
      credential_header_bindings: [
        { header_name: name.value.trim(), secret, value_template: optional(template) },
      ],
    }),
  };
};

const basic: Way = (secret) => {
  const user = input();
  return {
    fields: [field("User name", user)],
    read: () => ({
      credential_header_bindings: [
        { header_name: "authorization", secret, basic_username: user.value.trim() },
      ],
    }),
  };
};

const signature: Way = (secret) => ({
  fields: [
    h("p", {}, "The guest signs with placeholder keys, and the gateway signs anew with these."),
  ],
  read: () => ({ aws_signature: { secret } }),
});

const WAYS: Record<string, Way> = {
  "A placeholder in a variable": placeholder,
  "A header that the gateway sets": header,
  "The password of Basic authentication": basic,
};

/** The server would store the rule, and refuse each of its requests. */
function checkHost({ name, hosts }: Secret, host: string): void {
  if (!hosts.some((each) => each === ANY_HOST || matchesHost(selectorFor(each), host)))
    throw new Error(`the secret ${name} may be sent only to ${hosts.join(", ")}`);
}

function form(sandboxId: string, secrets: Secret[], first: Secret): Promise<boolean> {
  const choice = select(
    "Secret",
    secrets.map(({ name, kind }) => [name, kind === "plain" ? name : `${name} (${kind})`]),
  );
  const way = select(
    "Sent as",
    Object.keys(WAYS).map((text) => [text, text]),
  );
  const [wayField, ofWay] = [field("Sent as", way), h("div")];
  const host = input({ required: true });
  const port = input({ type: "number", min: "1", max: "65535", value: "443", required: true });
  const [methods, prefix] = [input({ placeholder: "all" }), input({ placeholder: "all" })];
  const [exclusive, allows] = [input(), input()];
  let secret = first;
  let bindings: () => Bindings;

  function showWay(): void {
    wayField.hidden = secret.kind === "aws";
    const chosen = wayField.hidden ? signature : (WAYS[way.value] ?? placeholder);
    const { fields, read } = chosen(secret.name);
    fill(ofWay, ...fields);
    bindings = read;
  }
  function showSecret(): void {
    secret = secrets[choice.selectedIndex] ?? first;
    host.value = secret.hosts.find((each) => each !== ANY_HOST) ?? "";
    showWay();
  }
  choice.onchange = showSecret;
  way.onchange = showWay;
  showSecret();

  function action(): Promise<void> {
    const name = host.value.trim().toLowerCase();
    checkHost(secret, name);
    const rule: CredentialRule = {
      rule_id: secret.name,
      destination: {
        [name.startsWith("*.") ? "wildcard_host" : "exact_host"]: name,
        port: Number(port.value),
        path_prefix: optional(prefix),
      },
      supported_http_methods: unlessEmpty(words(methods).map((method) => method.toUpperCase())),
      exclusive: exclusive.checked || undefined,
      ...bindings(),
    };
    return changePolicy(sandboxId, (policy) => {
      policy.network_credential_rules.push(rule);
      if (allows.checked) addOnce(policy.egress.allow, selectorOfCredentialRule(rule));
    });
  }
  const body = [
    field("Secret", choice),
    pair(field("Host", host), field("Port", port)),
    pair(field("Methods", methods), field("Path prefix", prefix)),
    wayField,
    ofWay,
    checkbox(EXCLUSIVE, exclusive),
    checkbox("Also add an allow rule for these requests", allows),
  ];
  return ask({ heading: "Bind a secret", body, verb: "Bind", action });
}

export async function bindSecret(sandbox: Sandbox): Promise<void> {
  const here = untilNavigation();
  const secrets = secretsOf(sandbox, await list<Secret>("/v1/secrets"));
  if (here.aborted) return;
  const [first] = secrets;
  if (!first) throw new Error("this sandbox may use no secret yet. Store one on the Secrets page");
  await form(sandbox.id, secrets, first);
}
