/** Shows what a program wrote for a terminal as plain text. */
import { fill } from "./dom";

/* eslint-disable no-control-regex */
const TERMINAL_CODES = new RegExp(
  [
    /\x1b\[[0-?]*[ -/]*[@-~]/, // colours, and moves of the cursor
    /\x1b[\]PX^_][^\x07\x1b\n]*/, // titles and links, which end at the line's end at the latest
    /\x1b[ -/]*[0-~]/, // the short ones, such as character sets and the end of a title
    /[\0\x07\x0e\x0f]/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);
/* eslint-enable no-control-regex */

function withoutErased(line: string): string {
  if (!line.includes("\b")) return line;
  const kept: string[] = [];
  for (const character of line) {
    if (character === "\b") kept.pop();
    else kept.push(character);
  }
  return kept.join("");
}

/** Without colours and the like, and with only the last state of a line that redraws itself. */
function plain(log: string): string {
  const lines = log.replace(TERMINAL_CODES, "").split("\n");
  return lines.map((line) => withoutErased(line.split("\r").findLast(Boolean) ?? "")).join("\n");
}

/** It follows the end of the log, unless the user has scrolled away from there. */
export function showLog(element: HTMLElement, log: string): void {
  const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 8;
  fill(element, plain(log));
  if (isAtEnd) element.scrollTop = element.scrollHeight;
}
