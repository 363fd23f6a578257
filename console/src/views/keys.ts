/** Each organisation's API keys. */
import { list, send } from "../api/client";
import type { ApiKey, Caller, Organisation } from "../api/types";
import { untilNavigation } from "../router";
import { confirm } from "../ui/dialog";
import { type Child, fill, h } from "../ui/dom";
import { scope, time } from "../ui/format";
import { poll } from "../ui/poll";
import { Table } from "../ui/table";
import { about, button, page, select, state } from "../ui/widgets";
import { createKey } from "./new_key";

const ORGS = "/admin/api/v1/orgs";
const LAST_ADMIN_KEY =
  "This is the last admin key. Without it nobody can make or revoke keys, until someone deletes " +
  "the file “token” in the server's data folder and restarts the server. Make another first.";

function administers(key: ApiKey): boolean {
  return key.admin && !key.revoked_at && key.allowed_surfaces.includes("native");
}

/** An admin key of any organisation manages the whole server. */
async function hasOtherAdminKey(than: ApiKey): Promise<boolean> {
  for (const { id } of await list<Organisation>(ORGS)) {
    const keys = await list<ApiKey>(`${ORGS}/${id}/api-keys`);
    if (keys.some((key) => key.id !== than.id && administers(key))) return true;
  }
  return false;
}

async function revoke(key: ApiKey, caller: Caller): Promise<void> {
  const here = untilNavigation();
  const isOwn = key.id === caller.id;
  const isLast = isOwn && !(await hasOtherAdminKey(key));
  if (here.aborted) return;
  const consequences = [
    "Whoever uses it is locked out at once.",
    isOwn && "You are signed in with this key.",
    isLast && h("strong", { className: "failure" }, LAST_ADMIN_KEY),
  ];
  await confirm("Revoke", key.name, consequences, () =>
    send("DELETE", `${ORGS}/${key.org_id}/api-keys/${key.id}`),
  );
}

export function keysView(life: AbortSignal, caller: Caller): HTMLElement {
  const organisation = select("Organisation", []);
  const path = (): string => `${ORGS}/${organisation.value || "default"}/api-keys`;

  function actions(key: ApiKey): Child {
    const revoking = button("Revoke", () => revoke(key, caller).then(refresh), "danger");
    return !key.revoked_at && about(key.name, revoking);
  }

  const table = new Table<ApiKey>(
    [
      ["Name", (key) => key.name, "wide"],
      ["State", (key) => state(key.revoked_at ? "revoked" : "active")],
      ["Scope", (key) => (key.admin ? "admin" : scope(key))],
      ["Created", (key) => time(key.created_at), "number"],
      ["Last used", (key) => time(key.last_used_at), "number"],
      ["Actions", actions, "actions"],
    ],
    (key) => key.id,
    "No keys.",
  );
  const refresh = poll(life, 5000, async () => {
    if (!organisation.length) {
      const options = (await list<Organisation>(ORGS)).map(({ id, slug }) =>
        h("option", { value: id, selected: slug === "default" }, slug),
      );
      fill(organisation, ...options);
    }
    table.show(await list(path()));
  });
  organisation.onchange = refresh;
  const slug = (): string => organisation.selectedOptions[0]?.text ?? "default";
  const add = button("New key", () => createKey(path(), slug()).then(refresh), "primary");
  return page("API keys", [organisation, add], table.element);
}
