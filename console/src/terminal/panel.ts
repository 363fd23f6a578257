/** A terminal that starts when it is first shown, and lasts until `life` ends. */
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import type { Sandbox } from "../api/types";
import { toByteString } from "../bytes";
import { fill, h } from "../ui/dom";
import { problem, sentence } from "../ui/format";
import { button, card, muted } from "../ui/widgets";
import type { Watched } from "../watched";
import { Session } from "./session";
import { adoptXtermStyles } from "./styles";

function openTerminal(life: AbortSignal, parent: HTMLElement): Terminal {
  adoptXtermStyles();
  const { backgroundColor: background, color: foreground, fontFamily } = getComputedStyle(parent);
  const terminal = new Terminal({
    fontFamily,
    fontSize: 13,
    lineHeight: 1.15,
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    theme: { background, foreground, cursor: foreground },
    linkHandler: { activate: () => undefined }, // a guest's links lead nowhere
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.open(parent);
  fit.fit();
  const observer = new ResizeObserver(() => {
    if (parent.isConnected) fit.fit();
  });
  observer.observe(parent);
  life.addEventListener("abort", () => {
    observer.disconnect();
    terminal.dispose();
  });
  return terminal;
}

/** Tab belongs to the shell, so another key leads out. */
function leaveOnShiftEscape(terminal: Terminal, destination: HTMLElement): void {
  destination.tabIndex = -1;
  terminal.attachCustomKeyEventHandler((event) => {
    const leaves = event.shiftKey && event.key === "Escape";
    if (leaves) {
      event.preventDefault();
      destination.focus();
    }
    return !leaves;
  });
}

export function terminalPanel(life: AbortSignal, sandbox: Watched<Sandbox>): () => HTMLElement {
  const screen = h("div", { className: "screen" });
  const status = h("span", { role: "status" });
  const again = button("New shell", () => void run());
  const tools = [muted("Shift+Esc leaves the terminal"), status, again];
  const element = card("Terminal", tools, h("div", { className: "bezel" }, screen));
  let terminal: Terminal | undefined;

  async function run(): Promise<void> {
    if (!terminal) return;
    const session = new Session(life, sandbox, terminal, (text) => fill(status, text));
    const listeners = [
      terminal.onData((text) => session.type(toByteString(text))),
      terminal.onBinary((bytes) => session.type(bytes)),
      terminal.onResize(() => session.resize()),
    ];
    again.hidden = true;
    terminal.reset();
    terminal.focus();
    fill(status, await session.run().catch((error: unknown) => sentence(problem(error))));
    for (const listener of listeners) listener.dispose();
    again.hidden = false;
  }

  /* It can measure its font only once it is in the document. */
  function shown(): void {
    if (life.aborted || !element.isConnected) return;
    if (terminal) {
      terminal.focus();
      return;
    }
    terminal = openTerminal(life, screen);
    leaveOnShiftEscape(terminal, status);
    void run();
  }

  return () => {
    queueMicrotask(shown);
    return element;
  };
}
