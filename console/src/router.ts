/** Shows the view that the URL's fragment names. */

/** Its work ends when `life` is aborted. `argument` is the pattern's first group. */
export type View = (life: AbortSignal, argument: string) => HTMLElement;

/** A view stays for as long as the text that its pattern matches is the same. */
export type Route = [pattern: RegExp, view: View];

export function go(fragment: string): void {
  location.hash = fragment;
}

/** Aborted when the user next goes elsewhere. */
export function untilNavigation(): AbortSignal {
  const here = new AbortController();
  addEventListener("hashchange", () => here.abort(), { once: true });
  return here.signal;
}

/** Calls back now, and at each change. */
export function onNavigation(life: AbortSignal, listener: () => void): void {
  addEventListener("hashchange", listener, { signal: life });
  listener();
}

/** The last route should match everything. */
export function route(life: AbortSignal, outlet: HTMLElement, routes: Route[]): void {
  let shown: { text: string; life: AbortController } | undefined;
  life.addEventListener("abort", () => shown?.life.abort());
  onNavigation(life, () => {
    for (const [pattern, view] of routes) {
      const match = pattern.exec(location.hash);
      if (!match) continue;
      if (shown?.text === match[0]) return;
      const hadFocus = outlet.contains(document.activeElement);
      shown?.life.abort();
      shown = { text: match[0], life: new AbortController() };
      outlet.replaceChildren(view(shown.life.signal, match[1] ?? ""));
      if (hadFocus) outlet.focus({ preventScroll: true });
      return;
    }
  });
}
