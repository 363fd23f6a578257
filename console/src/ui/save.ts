/** Hands a file to the browser's downloads. */
import { h } from "./dom";

const BLOB_KEPT_MS = 60_000;

/** A blob has the console's origin, so it gets a type that no browser renders. */
export function saveAs(name: string, contents: Blob): void {
  const href = URL.createObjectURL(new Blob([contents], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), BLOB_KEPT_MS);
}
