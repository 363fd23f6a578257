/**
 * A shell in a guest, over a WebSocket that is opened again when it breaks. Only what the user
 * types wakes the sandbox: no attach does, and no resize.
 */
import { call, send } from "../api/client";
import { ignoring } from "../api/errors";
import type { Attachable, Sandbox, SessionEvent } from "../api/types";
import { type ByteString, toArray } from "../bytes";
import { sleep } from "../time";
import { sentence } from "../ui/format";
import type { Watched } from "../watched";

const BACKLOG_MAX = 1 << 20; // of output not yet drawn, and of input not yet sent
const INPUT_PIECE = 32 * 1024;
const RETRIES = 30;
const STEADY_MS = 5000; // a socket that lasts this long has worked
const ASLEEP = ["pausing", "paused", "resuming", "suspending", "suspended", "restoring"];
const FOCUS_REPORTS = ["\x1b[I", "\x1b[O"];
const GONE = "The shell is gone: the sandbox was restarted or rolled back.";
const SHELL = ["sh", "-c", 'exec "$(command -v bash || echo sh)" -l'];

interface Screen {
  readonly cols: number;
  readonly rows: number;
  write(data: Uint8Array | string, drawn?: () => void): void;
}

const ENDED: (string | undefined)[] = ["stopping", "stopped", "failed"];

/** In the past tense, because it stays on the page when the sandbox runs again. */
function endedBy(state: string | undefined): string {
  return `The shell ended: the sandbox ${state === "failed" ? "failed" : "stopped"}.`;
}

export class Session {
  private socket?: WebSocket; // while it takes input
  private unsent: ByteString = "";
  private undrawn = 0;
  private seq = 0;
  private failures = 0;
  private ending?: string;
  private lastingError?: string; // of this socket, which another would meet too

  constructor(
    private readonly life: AbortSignal,
    private readonly sandbox: Watched<Sandbox>,
    private readonly screen: Screen,
    private readonly showStatus: (text: string) => void,
  ) {}

  /** Returns how it ended. */
  async run(): Promise<string> {
    this.showStatus("Connecting…");
    const json = { command: SHELL, size: this.size(), env: { TERM: "xterm-256color" } };
    const path = `${this.sandboxPath}/terminal-sessions`;
    const created = await call<Attachable & { id: string }>("POST", path, { json });
    // A shell that was left behind would keep its jobs running.
    const hangUp = (): void => {
      const own = `${this.sandboxPath}/sessions/${created.id}`;
      send("DELETE", own, { keepalive: true }).catch(() => undefined);
    };
    const over = new AbortController();
    addEventListener("pagehide", hangUp, { signal: over.signal });
    this.followState(over.signal);
    try {
      return await this.follow(created.id, created);
    } finally {
      over.abort();
      hangUp();
    }
  }

  type(data: ByteString): void {
    if (this.isAsleep() && FOCUS_REPORTS.includes(data)) return;
    if (!this.socket) {
      if (this.unsent.length < BACKLOG_MAX) this.unsent += data;
      return;
    }
    for (let at = 0; at < data.length; at += INPUT_PIECE) {
      const data_base64 = btoa(data.slice(at, at + INPUT_PIECE));
      this.socket.send(JSON.stringify({ type: "input", data_base64 }));
    }
  }

  resize(): void {
    if (!this.isAsleep()) this.socket?.send(JSON.stringify({ type: "resize", ...this.size() }));
  }

  private get sandboxPath(): string {
    return `/v1/sandboxes/${this.sandbox.value.id}`;
  }

  private isAsleep(): boolean {
    return ASLEEP.includes(this.sandbox.value.state);
  }

  private followState(over: AbortSignal): void {
    let before = this.sandbox.value.state;
    this.sandbox.watch(over, ({ state }) => {
      if (state === before) return;
      before = state;
      this.showConnection();
      this.resize();
    });
  }

  private showConnection(): void {
    if (this.isAsleep()) this.showStatus(`The sandbox is ${this.sandbox.value.state}.`);
    else this.showStatus(this.socket ? "Connected" : "Reconnecting…");
  }

  private size(): { cols: number; rows: number } {
    return { cols: this.screen.cols, rows: this.screen.rows };
  }

  private async follow(id: string, first: Attachable): Promise<string> {
    for (let way: Attachable | undefined = first; !this.life.aborted; way = await this.renew(id)) {
      if (way) await this.converse(way);
      if (this.ending) return this.ending;
      if (++this.failures > RETRIES) break;
      if (this.failures > 1) this.showConnection();
      await sleep(this.failures > 1 ? 1000 : 0);
      await new Promise<void>((drawn) => this.screen.write("", drawn));
      await this.sandbox.until(this.life, () => !this.isAsleep());
      const { state } = this.sandbox.value;
      if (state === "stopped" || state === "failed") return endedBy(state);
    }
    return "The connection was lost.";
  }

  private async renew(id: string): Promise<Attachable | undefined> {
    if (this.life.aborted) return undefined;
    const path = `${this.sandboxPath}/processes/${id}:attach`;
    return call<Attachable>("POST", path).catch(ignoring(0, 429, 502, 503));
  }

  /** Until the socket closes. The token goes in a message, to keep it out of the URL. */
  private converse({ attach }: Attachable): Promise<void> {
    const origin = location.origin.replace(/^http/, "ws");
    const socket = new WebSocket(`${origin}${attach.url}?after_seq=${this.seq}&wake=false`);
    const steady = setTimeout(() => (this.failures = 0), STEADY_MS);
    this.lastingError = undefined;
    return new Promise((resolve) => {
      const leave = (): void => {
        this.life.removeEventListener("abort", leave);
        clearTimeout(steady);
        this.socket = undefined;
        socket.onmessage = socket.onclose = null;
        socket.close();
        resolve();
      };
      this.life.addEventListener("abort", leave);
      socket.onclose = leave;
      socket.onopen = () => socket.send(JSON.stringify({ type: "attach", token: attach.token }));
      socket.onmessage = ({ data }: MessageEvent<string>) => {
        this.take(socket, JSON.parse(data) as SessionEvent);
        // A browser cannot stop reading a socket. So it leaves, and comes back for the rest.
        if (this.ending || this.undrawn > BACKLOG_MAX) leave();
      };
    });
  }

  private take(socket: WebSocket, event: SessionEvent): void {
    switch (event.type) {
      case "attached":
        this.begin(socket);
        break;
      case "stdout":
      case "stderr":
        if (event.seq <= this.seq) this.screen.write("\r\n[the sandbox was rolled back]\r\n");
        else if (event.seq > this.seq + 1) this.screen.write("\r\n[some output was lost]\r\n");
        [this.seq, this.failures] = [event.seq, 0];
        this.draw(toArray(atob(event.data_base64)));
        break;
      case "process_exited":
        this.ending = `The shell exited with status ${event.exit_code}.`;
        break;
      case "error":
        if (event.code === "session_not_found") this.ending = GONE;
        this.lastingError = event.retryable ? undefined : sentence(event.message);
        if (ENDED.includes(event.details?.state)) this.lastingError = endedBy(event.details?.state);
        if (this.lastingError && this.socket) this.showStatus(this.lastingError);
        break;
      case "closed":
        if (event.reason === "revoked") this.ending = "The session was revoked.";
        if (event.reason === "error") this.ending = this.lastingError;
        break;
    }
  }

  private begin(socket: WebSocket): void {
    const { unsent } = this;
    [this.socket, this.unsent] = [socket, ""];
    this.showConnection();
    this.resize();
    this.type(unsent);
  }

  private draw(output: Uint8Array): void {
    this.undrawn += output.length;
    this.screen.write(output, () => (this.undrawn -= output.length));
  }
}
