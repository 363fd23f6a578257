/** The fields of a form, and errors in the form's own words. */
import { ApiError } from "../api/errors";
import { h } from "./dom";
import { problem, sentence } from "./format";
import { muted } from "./widgets";

interface FieldOptions {
  hint?: string;
  /** What the API calls it in an error. */
  api?: string;
}

export function input(properties: Partial<HTMLInputElement> = {}): HTMLInputElement {
  return h("input", { autocomplete: "off", spellcheck: false, ...properties });
}

export function portsInput(properties: Partial<HTMLInputElement> = {}): HTMLInputElement {
  const pattern = "[\\s,]*(\\d+[\\s,]+)*\\d*";
  return input({ pattern, title: "Numbers, such as 443 or 80, 443", ...properties });
}

export function textArea(properties: Partial<HTMLTextAreaElement> = {}): HTMLTextAreaElement {
  return h("textarea", { autocomplete: "off", spellcheck: false, ...properties });
}

export function field(
  label: string,
  control: HTMLElement,
  { hint, api }: FieldOptions = {},
): HTMLElement {
  const element = h("label", {}, h("span", {}, label), control, hint && muted(hint));
  if (api) element.dataset.api = api;
  return element;
}

export function checkbox(label: string, control: HTMLInputElement): HTMLElement {
  control.type = "checkbox";
  return h("label", { className: "check" }, control, label);
}

export function pair(...fields: HTMLElement[]): HTMLElement {
  return h("div", { className: "pair" }, ...fields);
}

export function scopeFields(project: HTMLInputElement, user: HTMLInputElement): HTMLElement {
  return pair(field("Project", project, { api: "project" }), field("User", user, { api: "user" }));
}

/** For a field of a request that is left out if the user typed nothing. */
export function optional(control: HTMLInputElement): string | undefined {
  return control.value.trim() || undefined;
}

export function words(control: HTMLInputElement): string[] {
  return control.value.split(/[\s,]+/).filter(Boolean);
}

/** For a list that a request must leave out rather than send empty. */
export function unlessEmpty<T>(items: T[]): T[] | undefined {
  return items.length ? items : undefined;
}

/**
 * For a secret of one line. The browser would turn pasted line breaks into blanks, unseen, so
 * such a paste is refused. It drops those at the end by itself.
 */
export function secretInput(): HTMLInputElement {
  const control = input({ type: "password", required: true });
  function check(event: Event, text = ""): void {
    if (!/[\r\n]/.test(text.replace(/[\r\n]+$/, ""))) return;
    event.preventDefault();
    control.value = "";
    control.setCustomValidity("That has line breaks. A secret goes into a header, as one line.");
    control.reportValidity();
  }
  control.onpaste = (event) => check(event, event.clipboardData?.getData("text/plain"));
  control.ondrop = (event) => check(event, event.dataTransfer?.getData("text/plain"));
  control.onbeforeinput = (event) => check(event, event.data ?? undefined);
  control.oninput = () => control.setCustomValidity("");
  return control;
}

/* The start of a message such as `resources.vcpu must…` or `network_policy: allow[0]: 'x' is…`. */
const SUBJECT = /^([a-z_.]+)(?:: [a-z_.]+\[\d+\])?(:?) /;

/** Names the field at fault by its label, and puts the focus there. */
export function explain(form: HTMLFormElement, error: unknown): string {
  const message = problem(error);
  if (!(error instanceof ApiError)) return sentence(message);
  const [start = "", subject, colon = ""] = SUBJECT.exec(message) ?? [];
  const labels = [...form.querySelectorAll<HTMLLabelElement>("label[data-api]")];
  const named = (api?: string): HTMLLabelElement | undefined =>
    labels.find(({ dataset }) => dataset.api === api?.replace(/^scope\./, ""));
  const label = named(subject) ?? named(error.details.field);
  if (!label) return sentence(message);
  label.control?.focus();
  const name = label.firstChild?.textContent ?? "";
  return named(subject)
    ? `${name}${colon} ${message.slice(start.length)}.`
    : `${name}: ${message}.`;
}
