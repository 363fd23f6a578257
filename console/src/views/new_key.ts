/** Makes an API key, and shows it until it has been copied. */
import { call } from "../api/client";
import { ask, showModal } from "../ui/dialog";
import { fill, h } from "../ui/dom";
import { field, input, optional, scopeFields } from "../ui/form";
import { button, row, select } from "../ui/widgets";

/** The server shows a key only once, so nothing closes this before a copy, not even Back. */
async function reveal(secret: string): Promise<void> {
  const shown = input({ value: secret, readOnly: true, className: "mono" });
  const status = h("p", { role: "status" }, "Copy it to go on. It is not shown again.");
  const uncopied = new AbortController();
  const done = button("Done", () => dialog.close(), "primary");
  done.disabled = true;

  function noteCopy(): void {
    uncopied.abort();
    done.disabled = false;
    fill(status, "Copied. Store it safely: it is not shown again.");
  }

  // A page without TLS has no clipboard to write to, so there the user presses Ctrl+C.
  const copy = button("Copy", () => navigator.clipboard.writeText(secret).then(noteCopy));
  shown.oncopy = (event) => {
    event.preventDefault();
    event.clipboardData?.setData("text/plain", secret);
    noteCopy();
  };
  shown.onfocus = () => shown.select();
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: uncopied.signal });
  const heading = "Your new key";
  const buttons = row(isSecureContext && copy, done);
  const parts = [h("h2", {}, heading), field("API key", shown), status, buttons];
  const dialog = h("dialog", { ariaLabel: heading }, h("div", { className: "stack" }, ...parts));
  await showModal(dialog, () => !done.disabled);
}

function reach(organisation: string, isAdmin: boolean, project?: string, user?: string): string {
  const things = "sandboxes, secrets, templates and audit records";
  if (isAdmin)
    return `It opens all ${things} of “${organisation}”, and manages the nodes and the keys of every organisation.`;
  if (project && user)
    return `It opens the ${things} of the user ${user} in the project ${project}.`;
  if (project) return `It opens the ${things} of the project ${project} and of all its users.`;
  if (user) return `It opens the ${things} that the user ${user} has outside projects.`;
  return `With no project or user, it opens the whole organisation “${organisation}”: all ${things}.`;
}

export function createKey(path: string, organisation: string): Promise<boolean> {
  const [name, project, user] = [input({ required: true }), input(), input()];
  const role = select("Role", [
    ["", "Member"],
    ["admin", "Admin of the whole server"],
  ]);
  const isAdmin = (): boolean => role.value === "admin";
  const scope = scopeFields(project, user);
  const opens = h("p", { role: "status" });

  function describe(): void {
    scope.hidden = isAdmin();
    fill(opens, reach(organisation, isAdmin(), optional(project), optional(user)));
  }

  async function action(): Promise<void> {
    const within = isAdmin() ? {} : { project: optional(project), user: optional(user) };
    const json = { name: name.value.trim(), admin: isAdmin(), ...within };
    void reveal((await call<{ secret: string }>("POST", path, { json })).secret);
  }

  role.oninput = scope.oninput = describe;
  describe();
  const body = [field("Name", name, { api: "name" }), field("Role", role), scope, opens];
  return ask({ heading: "New API key", body, verb: "Create", action });
}
