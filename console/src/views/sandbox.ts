/** One sandbox: its heading, its actions and its tabs. */
import { get } from "../api/client";
import { ignoring } from "../api/errors";
import { Files } from "../api/files";
import type { Sandbox } from "../api/types";
import { onNavigation, route, type Route, type View } from "../router";
import { terminalPanel } from "../terminal/panel";
import { type Child, fill, h, redrawer } from "../ui/dom";
import { problem, sentence, title } from "../ui/format";
import { poll } from "../ui/poll";
import { empty, link, markCurrent, page, setTitle, state } from "../ui/widgets";
import { Watched } from "../watched";
import { filesView } from "./files";
import { historyRoutes } from "./history/routes";
import { overview } from "./overview";
import { sandboxActions } from "./sandbox_actions";
import { sandboxEgress } from "./sandbox_egress";
import { usageCharts } from "./usage";

function tabs(life: AbortSignal, id: string): HTMLElement {
  const links = [
    link(`#/sandboxes/${id}`, "Overview"),
    ...["Terminal", "Files", "Egress", "History"].map((name) =>
      link(`#/sandboxes/${id}/${name.toLowerCase()}`, name),
    ),
  ];
  onNavigation(life, () => markCurrent(links));
  return h("nav", { className: "tabs", ariaLabel: "Sandbox" }, ...links);
}

/** Holds back a view that would wake the sandbox by being looked at. */
function onceRunning(sandbox: Watched<Sandbox>, view: View): View {
  const isRunning = ({ state }: Sandbox): boolean => state === "running";
  return (life, argument) => {
    if (isRunning(sandbox.value)) return view(life, argument);
    const holder = h("div", {}, empty("This needs the sandbox to be running."));
    void sandbox.until(life, isRunning).then(() => {
      if (!life.aborted) fill(holder, view(life, argument));
    });
    return holder;
  };
}

/* The charts and the terminal last for as long as the page, whichever tab is shown. */
function panels(pageLife: AbortSignal, sandbox: Watched<Sandbox>): Route[] {
  const files = new Files("sandboxes", sandbox.value.id);
  const charts = usageCharts(pageLife, sandbox);
  const terminal = terminalPanel(pageLife, sandbox);
  return [
    [/^#\/[^/]+\/[^/]+\/terminal$/, onceRunning(sandbox, terminal)],
    [
      /^#\/[^/]+\/[^/]+\/files(\/.*)?$/,
      onceRunning(sandbox, (l, path) => filesView(l, files, path)),
    ],
    [/^#\/[^/]+\/[^/]+\/egress$/, (life) => sandboxEgress(life, sandbox)],
    ...historyRoutes(sandbox),
    [/^/, (life) => overview(life, sandbox, charts)],
  ];
}

function consoleLog(id: string): HTMLElement {
  const log = h("pre", { className: "log", tabIndex: 0 });
  const details = h("details", {}, h("summary", {}, "What its kernel printed last"), log);
  details.ontoggle = async () => {
    if (!details.open) return;
    const reading = get<{ text: string }>(`/v1/sandboxes/${id}/logs`);
    fill(log, await reading.then(({ text }) => text, problem));
    log.scrollTop = log.scrollHeight;
  };
  return details;
}

function explanation(id: string, reason: Sandbox["state_reason"]): Child[] {
  if (!reason) return [];
  const message = h("p", { role: "status" }, sentence(reason.message));
  return [message, reason.code === "guest_crashed" && consoleLog(id)];
}

export function sandboxView(routeLife: AbortSignal, id: string): HTMLElement {
  const gone = new AbortController();
  const life = AbortSignal.any([routeLife, gone.signal]);
  const heading = h("div", { className: "row" });
  const drawHeading = redrawer(heading, ([name, now]: [string, string]) => {
    setTitle(name);
    return [h("h1", {}, name), state(now)];
  });
  const [actions, updateActions] = sandboxActions(() => refresh());
  const outlet = h("div", { tabIndex: -1 }, empty("Loading…"));
  const head = h("header", {}, heading, actions);
  const reason = h("div", { className: "reason" });
  const drawReason = redrawer(reason, (why: Sandbox["state_reason"]) => explanation(id, why));
  const element = h("div", { className: "page" }, head, reason, tabs(life, id), outlet);
  let watched: Watched<Sandbox> | undefined;

  function show(sandbox: Sandbox): void {
    drawHeading([title(sandbox), sandbox.state]);
    drawReason(sandbox.state_reason);
    updateActions(sandbox);
    if (watched) {
      watched.set(sandbox);
    } else {
      watched = new Watched(sandbox);
      route(life, outlet, panels(life, watched));
    }
  }

  const refresh = poll(life, 1000, async () => {
    const sandbox = await get<Sandbox>(`/v1/sandboxes/${id}`).catch(ignoring(400, 404));
    if (life.aborted) return;
    if (sandbox) {
      show(sandbox);
    } else {
      gone.abort();
      element.replaceWith(page("No such sandbox", [], empty("It may have been deleted.")));
    }
  });
  return element;
}
