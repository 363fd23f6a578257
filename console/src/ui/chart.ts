/** The last minute of one measure, as a line. */
import { fill, h, svg } from "./dom";
import { NONE } from "./format";
import { card, muted } from "./widgets";

const SPAN_MS = 60_000;
const WIDTH = 600;
const HEIGHT = 100;

export class Chart {
  readonly element: HTMLElement;
  private readonly reading = h("span", { className: "reading" }, NONE);
  private readonly top = muted();
  private readonly line = svg("path", { class: "line" });
  private readonly area = svg("path", { class: "area" });
  private samples: { at: number; value: number; followsGap: boolean }[] = [];
  private hasGap = true;

  constructor(
    heading: string,
    private readonly format: (value: number) => string,
  ) {
    const grid = [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("");
    const plot = svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { class: "grid", d: grid }),
      this.area,
      this.line,
    );
    const axis = h("div", { className: "axis" }, muted("60 s ago"), muted("now"));
    const chart = h("div", { className: "chart" }, this.top, plot, axis);
    this.element = card(heading, [this.reading], chart);
  }

  /** Without a value, time passes and the line breaks. The scale ends at `limit` or the peak. */
  add(value: number | undefined, limit: number): void {
    const now = performance.now();
    this.samples = this.samples.filter(({ at }) => at > now - SPAN_MS);
    if (value !== undefined) this.samples.push({ at: now, value, followsGap: this.hasGap });
    this.hasGap = value === undefined;
    fill(this.reading, value === undefined ? NONE : this.format(value));
    this.draw(now, Math.max(limit, ...this.samples.map((sample) => sample.value)));
  }

  private draw(now: number, top: number): void {
    const runs: [x: number, y: number][][] = [];
    for (const { at, value, followsGap } of this.samples) {
      if (followsGap || !runs.length) runs.push([]);
      runs.at(-1)?.push([WIDTH * (1 - (now - at) / SPAN_MS), HEIGHT * (1 - value / top)]);
    }
    const lines = runs.map((run) => `M${run.join("L")}`);
    const areas = runs.map((run) => `M${run.join("L")}V${HEIGHT}H${run[0]?.[0] ?? 0}Z`);
    this.line.setAttribute("d", lines.join(""));
    this.area.setAttribute("d", areas.join(""));
    fill(this.top, this.format(top));
  }
}
