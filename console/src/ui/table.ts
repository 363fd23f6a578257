/** A table that changes only the cells that differ, so that focus and selections survive. */
import { type Child, fill, h } from "./dom";
import { count } from "./format";
import { Pager } from "./pager";
import { empty } from "./widgets";

/** Wide and prose cells share the spare room. A wide one may be cut short; prose and whole wrap. */
export type Column<T> = [
  heading: string,
  cell: (item: T) => Child,
  look?: "wide" | "prose" | "whole" | "number" | "actions",
];

const PAGE_SIZE = 500;

export class Table<T> {
  readonly element: HTMLElement;
  private readonly body = h("tbody");
  private readonly table: HTMLElement;
  private readonly note = empty("Loading…");
  private readonly pager = new Pager((by) => this.showPage(this.page + by));
  private items: T[] = [];
  private page = 0;
  private rows = new Map<string, { row: HTMLTableRowElement; drawn: string }>();

  constructor(
    private readonly columns: Column<T>[],
    private readonly keyOf: (item: T) => string,
    private readonly ifEmpty: string,
  ) {
    const headings = columns.map(([heading, , look = ""]) =>
      h("th", { scope: "col", className: look }, h("span", {}, heading)),
    );
    this.table = h("table", { hidden: true }, h("thead", {}, h("tr", {}, ...headings)), this.body);
    this.element = h("div", { className: "table" }, this.pager.element, this.table, this.note);
  }

  show(items: T[], ifEmpty = this.ifEmpty): void {
    this.items = items;
    this.showPage(this.page);
    this.table.hidden = !items.length;
    this.note.hidden = items.length > 0;
    fill(this.note, !items.length && ifEmpty);
  }

  private showPage(wanted: number): void {
    const total = this.items.length;
    this.page = Math.max(0, Math.min(wanted, Math.ceil(total / PAGE_SIZE) - 1));
    const [start, end] = [this.page * PAGE_SIZE, Math.min((this.page + 1) * PAGE_SIZE, total)];
    const position = `${count(start + 1)} to ${count(end)} of ${count(total)}`;
    this.pager.show(position, start > 0, end < total);
    this.showRows(this.items.slice(start, end));
  }

  private showRows(items: T[]): void {
    const before = this.rows;
    this.rows = new Map();
    for (const item of items) {
      const [key, drawn] = [this.keyOf(item), JSON.stringify(item)];
      const old = before.get(key);
      const row = old?.row ?? h("tr");
      if (old?.drawn !== drawn) this.draw(row, item);
      this.rows.set(key, { row, drawn });
    }
    for (const [key, { row }] of before) if (!this.rows.has(key)) this.remove(row);
    this.arrange();
  }

  private draw(row: HTMLTableRowElement, item: T): void {
    this.columns.forEach(([, content, look = ""], index) => {
      const cell = h("td", { className: look }, content(item));
      if (look === "wide") cell.title = cell.textContent;
      const old = row.cells[index];
      if (!old) row.append(cell);
      else if (!old.isEqualNode(cell)) this.keepingFocus(old, () => old.replaceWith(cell), cell);
    });
  }

  private remove(row: HTMLElement): void {
    this.keepingFocus(row, () => row.remove(), this.element);
  }

  /** Focus goes to a container, and never to a button that the user did not choose. */
  private keepingFocus(part: HTMLElement, change: () => void, heir: HTMLElement): void {
    const hadFocus = part.contains(document.activeElement);
    change();
    if (!hadFocus) return;
    heir.tabIndex = -1;
    heir.focus({ preventScroll: true });
  }

  private arrange(): void {
    let next = this.body.firstChild;
    for (const { row } of this.rows.values()) {
      if (row === next) next = next.nextSibling;
      else this.body.insertBefore(row, next);
    }
  }
}
