/** Secrets. A value goes to the server, and never comes back. */
import { get, list, send } from "../api/client";
import { ignoring } from "../api/errors";
import { inheritedSecret, nearestSecret, scopeContains } from "../api/scope";
import type { Caller, Sandbox, Secret } from "../api/types";
import { untilNavigation } from "../router";
import { ask, confirm } from "../ui/dialog";
import { type Child, fill, h } from "../ui/dom";
import { field, input, optional, scopeFields, words } from "../ui/form";
import { scope, time } from "../ui/format";
import { poll } from "../ui/poll";
import { Table } from "../ui/table";
import { about, button, mono, page, row, select } from "../ui/widgets";
import { contentFields, KINDS, type StoredKind } from "./secret_content";

const HOSTS_HINT = "The names or *.wildcards that it may be sent to.";

function fullName(secret: Secret): string {
  return `${secret.name} (${scope(secret.scope)})`;
}

function create(caller: Caller): Promise<boolean> {
  const name = input({ required: true });
  const kind = select("Kind", KINDS);
  let content = contentFields("plain");
  const ofKind = h("div", { className: "stack" }, ...content.fields);
  kind.onchange = () => {
    content = contentFields(kind.value as StoredKind);
    fill(ofKind, ...content.fields);
  };
  const hosts = input({ required: true });
  const project = input({
    value: caller.project ?? "",
    readOnly: !!(caller.project ?? caller.user),
  });
  const user = input({ value: caller.user ?? "", readOnly: !!caller.user });
  const body = [
    field("Name", name, { api: "name" }),
    field("Kind", kind),
    ofKind,
    field("Hosts", hosts, { hint: HOSTS_HINT, api: "hosts" }),
    scopeFields(project, user),
  ];
  function action(): Promise<Response> {
    const within = { project: optional(project), user: optional(user) };
    const json = {
      name: name.value.trim(),
      kind: kind.value,
      ...content.read(),
      hosts: words(hosts),
    };
    const isScoped = within.project ?? within.user;
    return send("POST", "/v1/secrets", { json: isScoped ? { ...json, scope: within } : json });
  }
  return ask({ heading: "New secret", body, verb: "Store", action });
}

function rotate(secret: Secret, kind: StoredKind): Promise<boolean> {
  const { fields, read } = contentFields(kind, "New value");
  const note =
    kind === "plain"
      ? "Sandboxes use it from their next request."
      : "These replace all of its settings, so give the unchanged ones again.";
  return ask({
    heading: `Rotate ${fullName(secret)}`,
    body: [h("p", { className: "muted" }, note), ...fields],
    verb: "Rotate",
    action: () => send("POST", `/v1/secrets/${secret.id}:rotate`, { json: read() }),
  });
}

async function inherited(candidates: Secret[], sandboxId: string): Promise<Secret | undefined> {
  const sandbox = await get<Sandbox>(`/v1/sandboxes/${sandboxId}`).catch(ignoring(404));
  return sandbox && inheritedSecret(candidates, sandbox);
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
    const { kind } = secret;
    // AWS holds the value of that kind, and rotates it.
    const rotating =
      kind !== "aws-secrets-manager" && button("Rotate", () => rotate(secret, kind).then(refresh));
    const revoking = button("Revoke", () => revoke(secret).then(refresh), "danger");
    return row(rotating && about(secret.name, rotating), about(secret.name, revoking));
  }

  const table = new Table<Secret>(
    [
      ["Name", (secret) => mono(secret.name)],
      ["Kind", (secret) => secret.kind],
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
