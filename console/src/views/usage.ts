/** A sandbox's CPU and memory, as the host sees them. */
import { get } from "../api/client";
import { ignoring } from "../api/errors";
import type { Sandbox, Stats } from "../api/types";
import { Chart } from "../ui/chart";
import { h } from "../ui/dom";
import { bytes, MIB } from "../ui/format";
import { poll } from "../ui/poll";
import type { Watched } from "../watched";

async function measure({ id, state }: Sandbox): Promise<Stats | undefined> {
  if (state !== "running" && state !== "paused") return undefined;
  // Its state may have changed since it was read.
  return get<Stats>(`/v1/sandboxes/${id}/stats`).catch(ignoring(404, 409));
}

export function usageCharts(life: AbortSignal, sandbox: Watched<Sandbox>): HTMLElement {
  const cpu = new Chart("CPU", (percent) => `${percent.toFixed(0)}%`);
  const memory = new Chart("Memory", bytes);
  let last: { at: number; usec: number } | undefined;

  function plot(stats?: Stats): void {
    const { vcpu, memory_mib } = sandbox.value.resolved_resources;
    const before = last;
    last = stats && { at: performance.now(), usec: stats.cpu_usage_usec };
    let percent: number | undefined;
    // The count starts again with each wake.
    if (last && before && last.usec >= before.usec)
      percent = (last.usec - before.usec) / (last.at - before.at) / 10;
    cpu.add(percent, 100 * (vcpu ?? 1));
    memory.add(stats?.memory_current, (memory_mib ?? 1) * MIB);
  }

  // Nothing is measured while the tab is hidden, so the lines break there.
  document.addEventListener("visibilitychange", () => plot(), { signal: life });
  poll(life, 1000, async () => {
    let stats: Stats | undefined;
    try {
      stats = await measure(sandbox.value);
    } finally {
      plot(stats);
    }
  });
  return h("div", { className: "pair" }, cpu.element, memory.element);
}
