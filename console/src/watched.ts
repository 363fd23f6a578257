/** A value that a poll keeps fresh, and that other parts follow. */

export class Watched<T> {
  private readonly changes = new EventTarget();

  constructor(private latest: T) {}

  get value(): T {
    return this.latest;
  }

  set(value: T): void {
    this.latest = value;
    this.changes.dispatchEvent(new Event("set"));
  }

  /** Calls back at each `set`, until `life` ends. */
  watch(life: AbortSignal, listener: (value: T) => void): void {
    this.changes.addEventListener("set", () => listener(this.latest), { signal: life });
  }

  /** Also resolves when `life` ends. */
  until(life: AbortSignal, holds: (value: T) => boolean): Promise<void> {
    if (life.aborted || holds(this.latest)) return Promise.resolve();
    const found = new AbortController();
    const waiting = AbortSignal.any([life, found.signal]);
    this.watch(waiting, (value) => {
      if (holds(value)) found.abort();
    });
    return new Promise((resolve) => waiting.addEventListener("abort", () => resolve()));
  }
}
