/** The small parts that views are made of. */
import { type Child, h, legible } from "./dom";
import { failure } from "./format";
import { warn } from "./notices";

type Look = "" | "primary" | "danger" | "quiet" | "skip";

/** The first click may have put another button under the pointer, or changed this one. */
export function ignoreDoubleClicks(element: HTMLButtonElement): void {
  element.addEventListener("click", (event) => {
    if (event.detail <= 1) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  });
}

/** It takes no second click while its action is under way, and shows what that throws. */
export function button(label: string, action: () => unknown, look: Look = ""): HTMLButtonElement {
  const element = h("button", { type: "button", className: look }, label);
  async function run(): Promise<void> {
    const attempt = element.ariaLabel ?? element.textContent;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      warn(failure(attempt, error));
    }
    element.ariaBusy = null;
  }
  ignoreDoubleClicks(element);
  element.onclick = () => {
    if (!element.ariaBusy && element.ariaDisabled !== "true") void run();
  };
  return element;
}

/** For a button in a row, where its label alone does not say what it acts on. */
export function about(subject: string, element: HTMLButtonElement): HTMLButtonElement {
  element.ariaLabel = `${element.textContent} ${legible(subject)}`;
  return element;
}

export function link(fragment: `#/${string}`, ...children: Child[]): HTMLAnchorElement {
  return h("a", { href: fragment }, ...children);
}

/** Marks the last link that leads to where the user is, or above it. */
export function markCurrent(links: HTMLAnchorElement[]): void {
  const current = links.findLast((each) => location.hash.startsWith(each.hash));
  for (const each of links) each.ariaCurrent = each === current ? "page" : null;
}

const TONES = {
  good: ["running", "ready", "succeeded", "allow", "active"],
  bad: ["failed", "lost", "deny"],
  idle: ["paused", "suspended", "stopped", "deleted", "revoked", "cancelled", "cordoned"],
};

export type Tone = keyof typeof TONES | "busy";

export function state(name: string, tone?: Tone): HTMLElement {
  const usual = Object.entries(TONES).find(([, names]) => names.includes(name))?.[0] ?? "busy";
  return h("span", { className: `state ${tone ?? usual}` }, name);
}

export function mono(...children: Child[]): HTMLElement {
  return h("span", { className: "mono" }, ...children);
}

export function muted(...children: Child[]): HTMLElement {
  return h("span", { className: "muted" }, ...children);
}

export function tag(...children: Child[]): HTMLElement {
  return h("span", { className: "tag" }, ...children);
}

export function row(...children: Child[]): HTMLElement {
  return h("div", { className: "row" }, ...children);
}

export function empty(...children: Child[]): HTMLElement {
  return h("div", { className: "empty" }, ...children);
}

export function brand(): HTMLElement {
  return h("div", { className: "brand" }, h("img", { src: "icon.svg", alt: "" }), "Airlock");
}

export function card(heading: string, tools: Child[], ...children: Child[]): HTMLElement {
  const head = h("header", {}, h("h2", {}, heading), row(...tools));
  return h("section", { className: "card", ariaLabel: heading }, head, ...children);
}

export function setTitle(text: string): void {
  document.title = `${legible(text)} · Airlock`;
}

export function page(heading: string, tools: Child[], ...children: Child[]): HTMLElement {
  setTitle(heading);
  const head = h("header", {}, h("h1", {}, heading), row(...tools));
  return h("div", { className: "page" }, head, ...children);
}

export function facts(pairs: [name: string, value: Child][]): HTMLElement {
  const known = pairs.filter(([, value]) => value);
  return h("dl", {}, ...known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

export function select(label: string, choices: [value: string, text: string][]): HTMLSelectElement {
  const options = choices.map(([value, text]) => h("option", { value }, text));
  return h("select", { ariaLabel: label }, ...options);
}
