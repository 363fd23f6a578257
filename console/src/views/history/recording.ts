/** What can be done with the checkpoints of a recorded sandbox. */
import { operate } from "../../api/operations";
import { selectorFromText } from "../../api/selector_text";
import type { Sandbox, Step } from "../../api/types";
import { go } from "../../router";
import { ask, confirm } from "../../ui/dialog";
import { type Child, fill, h } from "../../ui/dom";
import { checkbox, field, input, unlessEmpty } from "../../ui/form";
import { about, button, row } from "../../ui/widgets";
import { Watched } from "../../watched";

interface Rewind {
  to: number;
  undo: number;
}

export class Recording {
  /** The last one that was made from this page, until it is undone. */
  readonly lastRewind = new Watched<Rewind | undefined>(undefined);
  private readonly path: string;

  constructor(private readonly sandbox: Watched<Sandbox>) {
    this.path = `/v1/sandboxes/${sandbox.value.id}`;
  }

  buttons({ step, checkpoint }: Step): Child {
    const { id, record } = this.sandbox.value;
    if (!record || !checkpoint) return null;
    const diff = (): void => go(`#/sandboxes/${id}/history/${step}/diff`);
    return row(
      about(
        `to step ${step}`,
        button("Rewind", () => this.rewind(step)),
      ),
      about(
        `at step ${step}`,
        button("Fork here", () => this.fork(step)),
      ),
      about(`from step ${step}`, button("Diff", diff)),
    );
  }

  /** It is empty until there is a rewind to undo. */
  undoOffer(life: AbortSignal): HTMLElement {
    const element = h("div", { className: "reason row", role: "status" });
    const draw = (rewind?: Rewind): void => {
      const text = rewind && h("p", {}, `The sandbox was rewound to step ${rewind.to}.`);
      fill(element, text, rewind && this.undoButton(rewind.undo));
    };
    this.lastRewind.watch(life, draw);
    draw(this.lastRewind.value);
    return element;
  }

  undoButton(step: number): HTMLElement {
    const consequence = `The sandbox goes back to step ${step}, which was kept just before the rewind.`;
    const action = async (): Promise<void> => {
      await operate("POST", `${this.path}:rewind`, { json: { step } });
      this.lastRewind.set(undefined);
    };
    return button("Undo the rewind", () => confirm("Undo", "the rewind", consequence, action));
  }

  private rewind(step: number): Promise<boolean> {
    const consequences = [
      "Its files, memory and processes become as that step left them. A checkpoint of the present is taken first, so you can undo this.",
      "What the sandbox has sent over the network or written to a volume is not taken back.",
    ];
    return confirm("Rewind", `to step ${step}`, consequences, async () => {
      const { undo_step } = await operate("POST", `${this.path}:rewind`, { json: { step } });
      this.lastRewind.set(undo_step ? { to: step, undo: undo_step } : undefined);
    });
  }

  /** Opens the fork's page, unless the user has gone elsewhere meanwhile. */
  private async fork(at: number): Promise<void> {
    const [isReadOnly, hosts] = [input(), input({ disabled: true })];
    isReadOnly.onchange = () => (hosts.disabled = !isReadOnly.checked);
    let child: string | undefined;
    const action = async (): Promise<void> => {
      // Blanks and commas divide hosts, except for a comma between ports, as in `a.test:80,443`.
      const typed = isReadOnly.checked ? hosts.value.split(/\s+|,(?!\d+(?:[\s,/]|$))/) : [];
      const except = unlessEmpty(typed.filter(Boolean).map(selectorFromText));
      const json = { at, read_only_network: isReadOnly.checked ? { except } : undefined };
      child = (await operate("POST", `${this.path}:fork`, { json })).sandbox_ids?.[0];
    };
    const hint =
      "A read-only network lets through only GET, HEAD, OPTIONS and git fetches. These hosts get all that the policy allows.";
    const body = [
      h("p", {}, "The fork runs on from where that step left this sandbox, which stays as it is."),
      checkbox("Read-only network", isReadOnly),
      field("Except these hosts", hosts, { hint, api: "read_only_network" }),
    ];
    const isDone = await ask({ heading: `Fork at step ${at}`, body, verb: "Fork", action });
    if (isDone && child) go(`#/sandboxes/${child}`);
  }
}
