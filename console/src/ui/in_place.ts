/** Keeps a list still under the pointer, so that a click lands on what was read. */

export interface Placed<T> {
  item: T;
  isGone: boolean;
}

/** Those that are shown keep their places, gone or not, and new ones follow. */
export function inPlace<T>(shown: Placed<T>[], now: T[], keyOf: (item: T) => string): Placed<T>[] {
  const before = new Set(shown.map(({ item }) => keyOf(item)));
  const after = new Set(now.map(keyOf));
  const all = [...shown.map(({ item }) => item), ...now.filter((item) => !before.has(keyOf(item)))];
  return all.map((item) => ({ item, isGone: !after.has(keyOf(item)) }));
}
