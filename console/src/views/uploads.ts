/** Sends files to sandboxes and volumes, one at a time. They go on whichever page is shown. */
import { ignoring } from "../api/errors";
import type { Files } from "../api/files";
import { type ByteString, toByteString, toText } from "../bytes";
import { type Child, fill, h } from "../ui/dom";
import { bytes, failure } from "../ui/format";
import { tell } from "../ui/notices";
import { about, button, muted, row } from "../ui/widgets";
import { Watched } from "../watched";

export const uploads = h("section", { className: "uploads", ariaLabel: "Uploads" });

export const lastUploaded = new Watched<{ owner: string; folder: ByteString } | null>(null);

let queue = Promise.resolve();

/** The browser asks before it leaves a page with uploads that are not dealt with. */
export function guardUploads(): void {
  addEventListener("beforeunload", (event) => {
    if (uploads.childElementCount) event.preventDefault();
  });
}

class Upload {
  private readonly element = h("div", { className: "upload" });
  private readonly cancelled = new AbortController();
  private readonly path: ByteString;

  constructor(
    private readonly files: Files,
    private readonly folder: ByteString,
    private readonly file: File,
  ) {
    this.path = `${folder.replace(/\/$/, "")}/${toByteString(file.name)}`;
    uploads.append(this.element);
  }

  enqueue(mayReplace = false): void {
    this.show(this.file.name, muted("waiting"), this.cancelButton("Cancel"));
    queue = queue.then(() => this.send(mayReplace)).catch((error: unknown) => this.fail(error));
  }

  private async send(mayReplace: boolean): Promise<void> {
    const { signal } = this.cancelled;
    const needsLook = !mayReplace && !signal.aborted;
    const existing = needsLook && (await this.files.stat(this.path).catch(ignoring(404)));
    if (signal.aborted) return;
    if (existing) {
      const replace = this.button("Replace", () => this.enqueue(true));
      this.show(`${toText(this.path)} exists.`, replace, this.cancelButton("Skip"));
      return;
    }
    await this.files.upload(this.path, this.file, signal, this.showProgress());
    this.element.remove();
    tell(`Uploaded ${this.file.name}.`);
    lastUploaded.set({ owner: this.files.owner, folder: this.folder });
  }

  /** Once the last byte has left, the file is written whatever the browser does: no Cancel then. */
  private showProgress(): (sent: number) => void {
    const { name, size } = this.file;
    const [meter, amount] = [h("progress", { max: size || 1, ariaLabel: name }), muted()];
    const cancel = this.cancelButton("Cancel");
    function update(sent: number): void {
      meter.value = sent;
      fill(amount, `${bytes(sent)} of ${bytes(size)}`);
      cancel.hidden = sent >= size;
    }
    update(0);
    this.show(name, meter, amount, cancel);
    return update;
  }

  private fail(error: unknown): void {
    const text = failure(`Upload of ${this.file.name}`, error);
    const alert = h("span", { className: "failure", role: "alert" }, text);
    const retry = this.button("Retry", () => this.enqueue());
    this.show(alert, retry, this.cancelButton("Dismiss"));
  }

  private show(subject: Child, ...tools: Child[]): void {
    fill(this.element, h("span", {}, subject), row(...tools));
  }

  private button(label: string, action: () => void): HTMLButtonElement {
    return about(this.file.name, button(label, action));
  }

  private cancelButton(label: string): HTMLButtonElement {
    return this.button(label, () => {
      this.cancelled.abort();
      this.element.remove();
    });
  }
}

export function upload(files: Files, folder: ByteString, chosen: File[]): void {
  for (const file of chosen) new Upload(files, folder, file).enqueue();
}
