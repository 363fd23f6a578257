/** Keeps a view up to date while its tab is visible, and marks the page as stale when that fails. */
import { fill, h } from "./dom";
import { problem, time } from "./format";

const SLOW_MS = 15_000;

/** It cannot be dismissed: it goes when the page is up to date again. */
export const staleBanner = h("div", { className: "stale-banner", role: "alert", hidden: true });

const failing = new Map<object, { since: string; cause: string }>();

function report(poller: object, cause?: string): void {
  const since = failing.get(poller)?.since ?? new Date().toISOString();
  if (cause === undefined) failing.delete(poller);
  else failing.set(poller, { since, cause });
  const [first] = failing.values();
  const text = first
    ? `Not up to date since ${time(first.since)}: ${first.cause}. Trying again.`
    : "";
  if (text !== staleBanner.textContent) fill(staleBanner, text);
  staleBanner.hidden = !first;
}

/** Runs `step` now and then again and again, one at a time. Returns a way to run it early. */
export function poll(life: AbortSignal, everyMs: number, step: () => Promise<void>): () => void {
  let timer: number | undefined;
  let isRunning = false;
  let isWanted = false;

  function note(cause?: string): void {
    report(step, life.aborted ? undefined : cause);
  }

  async function run(): Promise<void> {
    isRunning = true;
    const began = performance.now();
    const slow = setTimeout(() => note("the server is slow to answer"), SLOW_MS);
    note(await step().then(() => undefined, problem));
    clearTimeout(slow);
    isRunning = false;
    // A server that is slow to answer is asked less often.
    const pause = Math.max(everyMs, Math.min(2 * (performance.now() - began), 10_000));
    timer = setTimeout(refresh, isWanted ? 0 : pause);
  }

  function refresh(): void {
    clearTimeout(timer);
    isWanted = isRunning;
    if (!isRunning && !life.aborted && !document.hidden) void run();
  }

  document.addEventListener("visibilitychange", refresh, { signal: life });
  life.addEventListener("abort", () => note());
  refresh();
  return refresh;
}
