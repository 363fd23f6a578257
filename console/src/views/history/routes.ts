/** A sandbox's History tab: its timeline, a page for each step, and diffs. */
import type { Sandbox } from "../../api/types";
import type { Route } from "../../router";
import type { Watched } from "../../watched";
import { diffView } from "./diff";
import { Recording } from "./recording";
import { stepView } from "./step";
import { type Place, timeline } from "./timeline";

/* The place in the timeline, and the offer to undo a rewind, last for as long as the page. */
export function historyRoutes(sandbox: Watched<Sandbox>): Route[] {
  const recording = new Recording(sandbox);
  const place: Place = { kind: "", cursors: [] };
  const { id } = sandbox.value;
  return [
    [/^#\/[^/]+\/[^/]+\/history$/, (life) => timeline(life, sandbox.value, recording, place)],
    [/^#\/[^/]+\/[^/]+\/history\/(\d{1,9})$/, (life, n) => stepView(life, id, recording, +n)],
    [/^#\/[^/]+\/[^/]+\/history\/(\d{1,9})\/diff$/, (life, n) => diffView(life, id, +n)],
  ];
}
