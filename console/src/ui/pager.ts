/** The buttons of a list that has several pages. */
import { fill, h } from "./dom";
import { button, muted } from "./widgets";

export class Pager {
  readonly element: HTMLElement;
  private readonly position = muted();
  private readonly previous: HTMLButtonElement;
  private readonly next: HTMLButtonElement;

  constructor(turn: (by: -1 | 1) => unknown) {
    this.previous = button("Previous", () => turn(-1));
    this.next = button("Next", () => turn(1));
    const parts = [this.position, this.previous, this.next];
    this.element = h("div", { className: "row pager", hidden: true }, ...parts);
  }

  show(position: string, hasPrevious: boolean, hasNext: boolean): void {
    fill(this.position, position);
    this.previous.ariaDisabled = String(!hasPrevious);
    this.next.ariaDisabled = String(!hasNext);
    this.element.hidden = !hasPrevious && !hasNext;
  }
}
