/** What surrounds every view, and the list of views. */
import { get } from "./api/client";
import { signOut } from "./api/key";
import type { Caller, System } from "./api/types";
import { onNavigation, route, type Route, type View } from "./router";
import { switchTheme } from "./theme";
import { h } from "./ui/dom";
import { platform } from "./ui/format";
import { notices } from "./ui/notices";
import { poll, staleBanner } from "./ui/poll";
import { brand, button, empty, link, markCurrent, page } from "./ui/widgets";
import { buildView } from "./views/build";
import { egressView } from "./views/egress";
import { keysView } from "./views/keys";
import { nodesView } from "./views/nodes";
import { questionCount, questionsView } from "./views/questions";
import { sandboxView } from "./views/sandbox";
import { sandboxesView } from "./views/sandboxes";
import { secretsView } from "./views/secrets";
import { snapshotsView } from "./views/snapshots";
import { storageView } from "./views/storage";
import { templatesView } from "./views/templates";
import { guardUploads, uploads } from "./views/uploads";
import { volumesView, volumeView } from "./views/volumes";

const FOREVER = new AbortController().signal;

/* What a pattern captures goes into a path of the API, so it admits only an id. */
function routes(caller: Caller): Route[] {
  const forAdmins = (view: View): View =>
    caller.admin ? view : () => page("For admins", [], empty("This page needs an admin key."));
  return [
    [/^#\/sandboxes\/(sbx_[\da-f-]+)/, sandboxView],
    [/^#\/templates\/builds\/(bld_[\da-f-]+)$/, buildView],
    [/^#\/templates$/, templatesView],
    [/^#\/egress$/, egressView],
    [/^#\/questions$/, questionsView],
    [/^#\/secrets$/, (life) => secretsView(life, caller)],
    [/^#\/snapshots$/, snapshotsView],
    [/^#\/volumes\/([\da-f-]+)/, volumeView],
    [/^#\/volumes$/, (life) => volumesView(life, caller)],
    [/^#\/storage$/, (life) => storageView(life, caller)],
    [/^#\/keys$/, forAdmins((life) => keysView(life, caller))],
    [/^#\/nodes$/, forAdmins(nodesView)],
    [/^#\/sandboxes$/, sandboxesView],
    [/^.*/, () => page("Not found", [], empty("The console has no such page."))],
  ];
}

function navigation(admin: boolean): HTMLElement {
  const names = [
    "Sandboxes",
    "Snapshots",
    "Volumes",
    "Egress",
    "Questions",
    "Templates",
    "Secrets",
    "Storage",
    ...(admin ? ["Keys", "Nodes"] : []),
  ];
  const links = names.map((name) =>
    link(`#/${name.toLowerCase()}`, name, name === "Questions" && questionCount(FOREVER)),
  );
  onNavigation(FOREVER, () => markCurrent(links));
  return h("nav", { ariaLabel: "Main" }, ...links);
}

function sidebar(system: System): HTMLElement {
  return h(
    "header",
    { className: "sidebar" },
    brand(),
    navigation(system.key.admin),
    h(
      "div",
      { className: "foot" },
      button("Switch theme", switchTheme, "quiet"),
      button("Sign out", () => signOut(), "quiet"),
      h("p", { className: "muted" }, `${system.version} · ${platform(system)}`),
    ),
  );
}

export function frame(body: HTMLElement): void {
  const main = h("main", { tabIndex: -1 });
  const starting = new AbortController();
  const corner = h("div", { className: "corner-panels" }, notices, uploads);
  body.replaceChildren(h("div", { className: "content" }, staleBanner, main), corner);
  guardUploads();
  poll(starting.signal, 2000, async () => {
    const system = await get<System>("/v1/system");
    starting.abort();
    if (location.hash.length <= "#/".length) history.replaceState(null, "", "#/sandboxes");
    const skip = button("Skip to content", () => main.focus(), "skip");
    body.prepend(skip, sidebar(system));
    route(FOREVER, main, routes(system.key));
  });
}
