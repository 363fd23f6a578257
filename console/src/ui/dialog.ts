/**
 * Modal forms. One stays open, and shows the error, until its action succeeds. An action cannot be
 * taken back, so there is no Cancel while it is under way.
 */
import { UnknownOutcome } from "../api/errors";
import { untilNavigation } from "../router";
import { type Child, fill, h } from "./dom";
import { explain } from "./form";
import { failure } from "./format";
import { tell, warn } from "./notices";
import { button, ignoreDoubleClicks, row } from "./widgets";

interface Question {
  heading: string;
  body: Child[];
  verb: string;
  action: () => Promise<unknown>;
  /** Then the focus starts on Cancel. */
  isDangerous?: boolean;
}

/** Resolves when it closes. Escape closes it only while `mayClose` holds. */
export function showModal(dialog: HTMLDialogElement, mayClose: () => boolean): Promise<void> {
  const shown = new AbortController();
  function holdOpen(event: Event): void {
    if (!mayClose()) event.preventDefault();
  }
  dialog.oncancel = holdOpen;
  // A browser does not let a page refuse a second `cancel`, so the key itself is stopped.
  const onKey = (event: KeyboardEvent): void => {
    if (event.key === "Escape") holdOpen(event);
  };
  addEventListener("keydown", onKey, { signal: shown.signal });
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      shown.abort();
      dialog.remove();
      resolve();
    };
  });
}

/**
 * True if the action succeeded while the dialog was open. Leaving the page closes it, and a notice
 * then tells the outcome.
 */
export async function ask(question: Question): Promise<boolean> {
  const { heading, body, verb, action, isDangerous } = question;
  const alert = h("p", { className: "failure", role: "alert" });
  const submit = h("button", { className: isDangerous ? "primary danger" : "primary" }, verb);
  const cancel = button("Cancel", () => dialog.close());
  cancel.autofocus = isDangerous ?? false;
  const form = h("form", {}, h("h2", {}, heading), ...body, alert, row(cancel, submit));
  const dialog = h("dialog", { ariaLabel: heading }, form);
  const subject = heading.replace(/\?$/, "");

  function setBusy(isBusy: boolean): void {
    submit.ariaBusy = isBusy ? "true" : null;
    cancel.hidden = isBusy;
  }

  async function run(): Promise<void> {
    setBusy(true);
    fill(alert);
    try {
      await action();
      if (dialog.open) dialog.close("done");
      else tell(`${subject}: done.`);
    } catch (error) {
      if (dialog.open) fill(alert, explain(form, error));
      else warn(failure(subject, error));
      if (error instanceof UnknownOutcome) cancel.textContent = "Close";
    }
    setBusy(false);
  }

  ignoreDoubleClicks(submit);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!submit.ariaBusy) void run();
  };
  untilNavigation().addEventListener("abort", () => dialog.close());
  await showModal(dialog, () => !submit.ariaBusy);
  return dialog.returnValue === "done";
}

export function confirm(
  verb: string,
  subject: string,
  consequences: string | Child[],
  action: () => Promise<unknown>,
): Promise<boolean> {
  const body = [consequences].flat().map((each) => each && h("p", {}, each));
  return ask({ heading: `${verb} ${subject}?`, body, verb, action, isDangerous: true });
}
