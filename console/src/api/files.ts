/** A sandbox's or a volume's files. Their names need not be UTF-8, so a path is a byte string. */
import { type ByteString, percentEncode, toByteString } from "../bytes";
import { authorization, checked, get, list, send } from "./client";
import { ApiError, ignoring, UnknownOutcome } from "./errors";
import type { FileInfo, FolderPage, Sandbox, Template } from "./types";

const DOWNLOAD_MAX = 2 ** 30;
const PAGE_SIZE = 500;

export function nameOf(entry: FileInfo): ByteString {
  return entry.name_base64 ? atob(entry.name_base64) : toByteString(entry.name);
}

function pathOf(entry: FileInfo): ByteString {
  return entry.path_base64 ? atob(entry.path_base64) : toByteString(entry.path);
}

export class Files {
  /** Of their sandbox or volume, in the API and in the console alike. */
  readonly owner: string;
  private readonly base: string;

  constructor(
    readonly kind: "sandboxes" | "volumes",
    id: string,
  ) {
    this.owner = `${kind}/${id}`;
    this.base = `/v1/${this.owner}`;
  }

  async stat(path: ByteString, user?: string): Promise<FileInfo> {
    const response = await this.look("stat", path, { follow: true, user });
    return ((await response.json()) as { entry: FileInfo }).entry;
  }

  async home(user?: string): Promise<ByteString> {
    return this.kind === "volumes" ? "/" : pathOf(await this.stat("~", user));
  }

  /** Where its commands start: in its own or its template's working folder, or else in the user's home. */
  async workingFolder(): Promise<ByteString> {
    const [sandbox, templates] = await Promise.all([
      get<Sandbox>(this.base),
      list<Template>("/v1/templates"),
    ]);
    const variants = templates.flatMap((template) => template.variants);
    const config = variants.find((each) => each.content_hash === sandbox.template_digest)?.config;
    const workdir = sandbox.workdir ?? config?.workdir;
    return workdir ? toByteString(workdir) : this.home(config?.user);
  }

  async list(path: ByteString, contains: string, cursor?: string): Promise<FolderPage> {
    const response = await this.look("list", path, { limit: PAGE_SIZE, contains, cursor });
    return (await response.json()) as FolderPage;
  }

  async readStart(path: ByteString, length: number): Promise<Uint8Array> {
    if (this.kind === "sandboxes")
      return new Uint8Array(await (await this.look("read", path, { length })).arrayBuffer());
    const headers = { Range: `bytes=0-${length - 1}` };
    const response = await send("GET", this.contentUrl(path), { headers }).catch(ignoring(416));
    return new Uint8Array((await response?.arrayBuffer()) ?? new ArrayBuffer(0));
  }

  /** By XMLHttpRequest, because `fetch` does not tell how much it has sent. */
  upload(
    path: ByteString,
    body: Blob,
    signal: AbortSignal,
    onProgress: (sent: number) => void,
  ): Promise<Response> {
    const request = new XMLHttpRequest();
    let isSent = false;
    request.open("PUT", this.contentUrl(path));
    request.setRequestHeader("Authorization", authorization());
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.upload.onprogress = ({ loaded }) => onProgress(loaded);
    request.upload.onload = () => (isSent = true);
    signal.addEventListener("abort", () => request.abort());
    return new Promise((resolve, reject) => {
      request.onload = () =>
        resolve(checked(new Response(request.responseText, { status: request.status })));
      request.onerror = request.onabort = () =>
        reject(isSent ? new UnknownOutcome() : new ApiError(0, "the connection broke off"));
      request.send(body);
    });
  }

  /** The blob has the console's origin, so its type must be one that no browser renders. */
  async download(path: ByteString): Promise<Blob> {
    const { body } = await send("GET", this.contentUrl(path), { hasNoTimeout: true });
    let size = 0;
    const bounded = new TransformStream<Uint8Array, Uint8Array>({
      transform(piece, next) {
        size += piece.length;
        if (size > DOWNLOAD_MAX) next.error();
        else next.enqueue(piece);
      },
    });
    const headers = { "Content-Type": "application/octet-stream" };
    return new Response(body?.pipeThrough(bounded), { headers }).blob().catch(() => {
      throw new Error(size > DOWNLOAD_MAX ? "it is over 1 GiB; use airlock cp" : "it broke off");
    });
  }

  private look(verb: string, path: ByteString, fields: object): Promise<Response> {
    const json = { path_base64: btoa(path), ...fields };
    return send("POST", `${this.base}/files:${verb}`, { json, onlyReads: true });
  }

  private contentUrl(path: ByteString): string {
    return `${this.base}/files/content?path=${percentEncode(path)}`;
  }
}
