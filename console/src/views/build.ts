/** One build, and its log as it grows. */
import { get, send } from "../api/client";
import { ignoring } from "../api/errors";
import type { Build } from "../api/types";
import { confirm } from "../ui/dialog";
import { type Child, fill, h, redrawer } from "../ui/dom";
import { duration, time } from "../ui/format";
import { showLog } from "../ui/log";
import { poll } from "../ui/poll";
import { button, card, empty, facts, mono, page, state } from "../ui/widgets";

const LOG_KEPT = 1 << 20;

function summary(build: Build): Child[] {
  return [
    facts([
      ["Id", mono(build.job_id)],
      ["Template", build.template_name],
      ["State", state(build.state)],
      ["Started", time(build.created_at)],
      ["Took", build.completed_at && duration(build.created_at, build.completed_at)],
      ["Error", build.state === "failed" && build.error],
      ["Refused hosts", build.refused_hosts.join(", ")],
    ]),
  ];
}

export function buildView(life: AbortSignal, id: string): HTMLElement {
  const over = new AbortController();
  const details = h("div", { className: "card" }, empty("Loading…"));
  const drawDetails = redrawer(details, summary);
  const output = h("pre", { className: "log", tabIndex: 0 });
  const stop = button("Stop build", () =>
    confirm("Stop", "this build", "The steps that it has finished stay in the cache.", () =>
      send("POST", `/v1/builds/${id}:cancel`),
    ),
  );
  stop.hidden = true;
  let [log, offset] = ["", 0];

  function append(more: string): void {
    log = (log + more).slice(-LOG_KEPT);
    showLog(output, log);
  }

  poll(AbortSignal.any([life, over.signal]), 1000, async () => {
    const path = `/v1/builds/${id}?log_offset=${offset}`;
    const build = await get<Build>(path).catch(ignoring(400, 404));
    stop.hidden = !build || build.completed_at !== null;
    if (stop.hidden) over.abort();
    if (!build) {
      fill(details, empty("There is no such build."));
      return;
    }
    offset = build.log_offset;
    drawDetails({ ...build, log: "", log_offset: 0 });
    if (build.log) append(build.log);
  });
  return page("Build", [stop], details, card("Log", [], output));
}
