/** Secrets. A value goes to the server, and never comes back. */
import { get, list, send } from "../api/client";
import { ignoring } from "../api/errors";
import { nearestSecret, scopeContains } from "../api/scope";
import type { Caller, Sandbox, Secret } from "../api/types";
import { untilNavigation } from "../router";
import { ask, confirm } from "../ui/dialog";
import type { Child } from "../ui/dom";
import { field, input, optional, scopeFields, secretInput, words } from "../ui/form";
import { scope, time } from "../ui/format";
import { poll } from "../ui/poll";
import { Table } from "../ui/table";
import { about, button, mono, page, row } from "../ui/widgets";

const HOSTS_HINT = "The names or *.wildcards that it may be sent to.";

function fullName(secret: Secret): string {
  return `${secret.name} (${scope(secret.scope)})`;
}

function create(caller: Caller): Promise<boolean> {
  const [name, value] = [input({ required: true }), secretInput()];
  const hosts = input({ required: true });
  const project = input({
    value: caller.project ?? "",
    readOnly: !!(caller.project ?? caller.user),
  });
  const user = input({ value: caller.user ?? "", readOnly: !!caller.user });
  const body = [
    field("Name", name, { api: "name" }),
    field("Value", value, { api: "value" }),
    field("Hosts", hosts, { hint: HOSTS_HINT, api: "hosts" }),
    scopeFields(project, user),
  ];
  function action(): Promise<Response> {
    const within = { project: optional(project), user: optional(user) };
    const json = { name: name.value.trim(), value: value.value, hosts: words(hosts) };
    const isScoped = within.project ?? within.user;
    return send("POST", "/v1/secrets", { json: isScoped ? { ...json, scope: within } : json });
  }
  return ask({ heading: "New secret", body, verb: "Store", action });
}

function rotate(secret: Secret): Promise<boolean> {
  const value = secretInput();
  const hint = "Sandboxes use it from their next request.";
  return ask({
    heading: `Rotate ${fullName(secret)}`,
    body: [field("New value", value, { hint, api: "value" })],
    verb: "Rotate",
    action: () => send("POST", `/v1/secrets/${secret.id}:rotate`, { json: { value: value.value } }),
  });
}

/** A fork also has the secrets that its ancestors had when they were forked. */
async function inherited(candidates: Secret[], sandboxId: string): Promise<Secret | undefined> {
  const sandbox = await get<Sandbox>(`/v1/sandboxes/${sandboxId}`).catch(ignoring(404));
  let forkedAt = sandbox?.created_at ?? "";
  for (const ancestor of sandbox?.ancestors ?? []) {
    const own = candidates.find((secret) => secret.scope.sandbox_id === ancestor.id);
    if (own && Date.parse(own.created_at) <= Date.parse(forkedAt)) return own;
    forkedAt = ancestor.created_at;
  }
  return undefined;
}

/** The secret of the same name that this one hides. */
async function successor(secret: Secret): Promise<Secret | undefined> {
  const named = await list<Secret>("/v1/secrets", { name: secret.name });
  const others = named.filter(({ id }) => id !== secret.id);
  const { sandbox_id } = secret.scope;
  const fromAncestor = sandbox_id ? await inherited(others, sandbox_id) : undefined;
  return fromAncestor ?? nearestSecret(others, secret.scope);
}

async function revoke(secret: Secret): Promise<void> {
  const here = untilNavigation();
  const next = await successor(secret);
  if (here.aborted) return;
  const consequences = next
    ? [
        `${fullName(next)} takes over: rules that name ${next.name} send that value instead, to ${next.hosts.join(", ")}.`,
        "Other requests that need the revoked one are refused.",
      ]
    : "Requests that need it are refused from now on.";
  await confirm("Revoke", fullName(secret), consequences, () =>
    send("DELETE", `/v1/secrets/${secret.id}`),
  );
}

export function secretsView(life: AbortSignal, caller: Caller): HTMLElement {
  function actions(secret: Secret): Child {
    if (!scopeContains(caller, secret.scope)) return null;
    const rotating = button("Rotate", () => rotate(secret).then(refresh));
    const revoking = button("Revoke", () => revoke(secret).then(refresh), "danger");
    return row(about(secret.name, rotating), about(secret.name, revoking));
  }

  const table = new Table<Secret>(
    [
      ["Name", (secret) => mono(secret.name)],
      ["Hosts", (secret) => mono(secret.hosts.join(", ")), "prose"],
      ["Scope", (secret) => scope(secret.scope)],
      ["Version", (secret) => String(secret.version), "number"],
      ["Changed", (secret) => time(secret.updated_at), "number"],
      ["Actions", actions, "actions"],
    ],
    (secret) => secret.id,
    "No secrets.",
  );
  const refresh = poll(life, 5000, async () => table.show(await list("/v1/secrets")));
  const add = button("New secret", () => create(caller).then(refresh), "primary");
  return page("Secrets", [add], table.element);
}
