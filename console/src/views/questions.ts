/** The requests that wait for a person, and the buttons that answer them. */
import { get, list, send } from "../api/client";
import type { Approval, Page } from "../api/types";
import { type Child, fill, h, redrawer } from "../ui/dom";
import { time, title } from "../ui/format";
import { inPlace, type Placed } from "../ui/in_place";
import { poll } from "../ui/poll";
import { Table } from "../ui/table";
import { about, button, card, link, mono, muted, page, row } from "../ui/widgets";

/* The time that a person needs to notice that a row is not the one that they read. */
const SETTLING_MS = 800;
const COUNTED_MAX = 99;
const HELD_MAX = 500;
const CUT_MARK = " ...";

interface Answer {
  label: string;
  meaning: string;
  verb: "approve" | "reject";
  json?: object;
  outcome: string;
  fits?: (question: Approval) => boolean;
}

const ANSWERS: Answer[] = [
  {
    label: "Approve once",
    meaning: "Lets it go, and adds no rule.",
    verb: "approve",
    json: { once: true },
    outcome: "Approved once",
  },
  {
    label: "This path",
    meaning: "Adds a rule for this method, on this path and everything under it.",
    verb: "approve",
    json: { narrow: true },
    outcome: "Approved, with a rule for this path",
    fits: ({ path }) => path !== undefined && path !== "/" && !path.endsWith(CUT_MARK),
  },
  {
    label: "Always",
    meaning: "Adds a rule for this host and port. If it has rules for paths, so has the new one.",
    verb: "approve",
    json: {},
    outcome: "Approved, with a rule",
  },
  { label: "Reject", meaning: "Refuses it this time.", verb: "reject", outcome: "Rejected" },
];

interface Line extends Placed<Approval> {
  isSettled: boolean;
  outcome?: string;
}

function subject({ method, host, port, path = "" }: Approval): string {
  return `${method ? `${method} ` : ""}${host}:${port}${path}`;
}

/** The host has a line of its own, so that no method or path can pass for it. */
function request({ host, port, method, path, ...asker }: Approval, namesSandbox: boolean): Child {
  const detail = method ? `${method} ${path ?? ""}` : "a connection that the gateway cannot read";
  const name = title({ id: asker.sandbox_id, name: asker.sandbox_name });
  return h(
    "div",
    {},
    namesSandbox && h("div", {}, link(`#/sandboxes/${asker.sandbox_id}/egress`, name)),
    mono(host, muted(`:${port}`)),
    h("div", {}, muted(detail)),
  );
}

/**
 * A guest decides when its questions come and go. So under the pointer no row moves,
 * and elsewhere a row that has just come or moved takes no click.
 */
class Places {
  private shown: Placed<Approval>[] = [];
  private since = new Map<string, number>();

  update(waiting: Approval[], isHeld: boolean): void {
    const before = this.shown;
    const keyOf = ({ id }: Approval): string => id;
    this.shown = inPlace(isHeld ? before : [], waiting, keyOf);
    if (isHeld) this.shown.splice(Math.max(HELD_MAX, before.length));
    // A list that gets shorter may scroll, which moves even the rows above the change.
    const mayHaveMoved = this.shown.length < before.length;
    const now = performance.now();
    this.since = new Map(
      this.shown.map(({ item: { id } }, place) => [
        id,
        mayHaveMoved || id !== before[place]?.item.id ? now : (this.since.get(id) ?? now),
      ]),
    );
  }

  lines(): Line[] {
    const settledBy = performance.now() - SETTLING_MS;
    return this.shown.map((placed) => ({
      ...placed,
      isSettled: (this.since.get(placed.item.id) ?? Infinity) <= settledBy,
    }));
  }
}

function questions(
  life: AbortSignal,
  sandboxId?: string,
  answered?: () => void,
): [Child[], HTMLElement] {
  const places = new Places();
  const outcomes = new Map<string, string>();

  async function give(answer: Answer, { id }: Approval): Promise<void> {
    // This takes the row's buttons away, so that it gets no second answer.
    outcomes.set(id, "Answering…");
    draw();
    try {
      await send("POST", `/v1/approvals/${id}:${answer.verb}`, { json: answer.json });
      outcomes.set(id, answer.outcome);
      answered?.();
    } catch (error) {
      outcomes.delete(id);
      throw error;
    } finally {
      draw();
      refresh();
    }
  }

  function answers({ item, isGone, isSettled, outcome }: Line): Child {
    if (outcome ?? isGone) return muted(outcome ?? "No longer waits");
    const buttons = ANSWERS.map((answer) => {
      const look = answer.verb === "reject" ? "danger" : "";
      const element = button(answer.label, () => give(answer, item), look);
      element.title = answer.meaning;
      element.disabled = !isSettled || answer.fits?.(item) === false;
      return about(subject(item), element);
    });
    return row(...buttons);
  }

  const table = new Table<Line>(
    [
      ["Request", ({ item }) => request(item, !sandboxId), "prose"],
      ["Waits until", ({ item }) => time(item.expires_at), "number"],
      ["Answers", (line) => h("div", { className: "answers" }, answers(line)), "actions"],
    ],
    ({ item }) => item.id,
    "No request waits for an answer.",
  );
  const summary = muted();

  function draw(): void {
    table.show(places.lines().map((line) => ({ ...line, outcome: outcomes.get(line.item.id) })));
  }

  const refresh = poll(life, 1000, async () => {
    const filters: Record<string, string> = sandboxId ? { sandbox_id: sandboxId } : {};
    const waiting = await list<Approval>("/v1/approvals", filters);
    places.update(waiting, table.element.matches(":hover, :has(button:focus-visible)"));
    fill(summary, waiting.length > 0 && `${waiting.length} waiting`);
    draw();
  });
  return [
    [h("span", { className: "muted held" }, "Held while you point at it"), summary],
    table.element,
  ];
}

export function questionsCard(life: AbortSignal, id: string, answered: () => void): HTMLElement {
  const element = card("Questions", ...questions(life, id, answered));
  element.classList.add("questions");
  return element;
}

export function questionsView(life: AbortSignal): HTMLElement {
  return page("Questions", ...questions(life));
}

/** How many questions wait in all sandboxes. It is empty if none does. */
export function questionCount(life: AbortSignal): HTMLElement {
  const badge = h("span", { className: "badge", ariaLive: "polite" });
  const draw = redrawer(badge, (text: string) => [text]);
  poll(life, 2000, async () => {
    const { data } = await get<Page<Approval>>(`/v1/approvals?limit=${COUNTED_MAX + 1}`);
    draw(data.length > COUNTED_MAX ? `${COUNTED_MAX}+` : String(data.length || ""));
  });
  return badge;
}
