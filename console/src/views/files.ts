/** Browses a sandbox's or a volume's files: a folder as a list, and a file as text. */
import { type Files, nameOf } from "../api/files";
import type { FileInfo, FolderPage } from "../api/types";
import { type ByteString, percentDecode, percentEncode, toByteString, toText } from "../bytes";
import { go } from "../router";
import { type Child, fill, h } from "../ui/dom";
import { input } from "../ui/form";
import { bytes, problem, sentence, time } from "../ui/format";
import { warn } from "../ui/notices";
import { Pager } from "../ui/pager";
import { saveAs } from "../ui/save";
import { Table } from "../ui/table";
import { about, button, empty, link, mono, muted, row } from "../ui/widgets";
import { lastUploaded, upload } from "./uploads";

const PREVIEW_MAX = 256 * 1024;
const TYPING_PAUSE_MS = 250;

interface Place {
  life: AbortSignal;
  files: Files;
  names: ByteString[];
}

type Parts = [tools: Child[], content: Child];

function pathOf(names: ByteString[]): ByteString {
  return `/${names.join("/")}`;
}

function namesOf(path: ByteString): ByteString[] {
  const names: ByteString[] = [];
  for (const name of path.split("/")) {
    if (name === "..") names.pop();
    else if (name && name !== ".") names.push(name);
  }
  return names;
}

function fragmentOf(files: Files, names: ByteString[]): `#/${string}` {
  return `#/${files.owner}/files${percentEncode(pathOf(names))}`;
}

function crumbs({ files, names }: Place): HTMLElement {
  const steps = names.flatMap((name, index) => [
    index > 0 && muted("/"),
    link(fragmentOf(files, names.slice(0, index + 1)), toText(name)),
  ]);
  const root = link(fragmentOf(files, []), "/");
  return h("nav", { className: "crumbs", ariaLabel: "Path" }, root, ...steps);
}

/** It takes a path from the root, from the home folder or from here. */
function pathBox({ life, files, names }: Place): HTMLElement {
  const box = input({ placeholder: "Go to a path", ariaLabel: "Go to a path", required: true });
  async function open(typed: ByteString): Promise<void> {
    let path = typed.startsWith("/") ? typed : `${pathOf(names)}/${typed}`;
    if (/^~(\/|$)/.test(typed)) path = (await files.home()) + typed.slice(1);
    if (!life.aborted) go(fragmentOf(files, namesOf(path)));
  }
  const onsubmit = (event: Event): void => {
    event.preventDefault();
    open(toByteString(box.value.trim())).catch((error: unknown) => warn(sentence(problem(error))));
  };
  return h("form", { onsubmit }, box);
}

function downloadButton(files: Files, names: ByteString[]): HTMLElement {
  const name = toText(names.at(-1) ?? "");
  const save = async (): Promise<void> => saveAs(name, await files.download(pathOf(names)));
  return about(name, button("Download", save));
}

function uploadButton({ files, names }: Place): HTMLElement {
  return button("Upload", () => {
    const chooser = input({ type: "file", multiple: true });
    chooser.onchange = () => upload(files, pathOf(names), [...(chooser.files ?? [])]);
    chooser.click();
  });
}

function foldersFirst(a: FileInfo, b: FileInfo): number {
  const rank = (entry: FileInfo): number => (entry.file_type === "directory" ? 0 : 1);
  return rank(a) - rank(b) || a.name.localeCompare(b.name);
}

function entriesTable({ files, names }: Place): Table<FileInfo> {
  const within = (entry: FileInfo): ByteString[] => [...names, nameOf(entry)];
  const label = (entry: FileInfo): Child =>
    mono(
      link(fragmentOf(files, within(entry)), entry.name, entry.file_type === "directory" && "/"),
      entry.symlink_target !== null && muted(` → ${entry.symlink_target}`),
    );
  return new Table<FileInfo>(
    [
      ["Name", label, "wide"],
      ["Size", (entry) => entry.file_type === "file" && bytes(entry.size_bytes), "number"],
      ["Mode", (entry) => mono(entry.mode.toString(8).padStart(4, "0"))],
      ["Owner", (entry) => mono(`${entry.owner_uid}:${entry.owner_gid}`)],
      ["Modified", (entry) => time(entry.modified_at), "number"],
      ["Actions", (e) => e.file_type === "file" && downloadButton(files, within(e)), "actions"],
    ],
    nameOf,
    "This folder is empty.",
  );
}

function folder(place: Place): Parts {
  const { life, files } = place;
  const path = pathOf(place.names);
  const table = entriesTable(place);
  const filter = input({ type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  let cursors: string[] = []; // of each page after the first, up to the one that is shown
  let nextCursor: string | null = null;
  let latest: Promise<FolderPage> | undefined;
  let typing: number | undefined;

  function show({ entries, next_cursor }: FolderPage, wanted: string, ifEmpty?: string): void {
    nextCursor = next_cursor;
    // Pages follow the server's order, so only a list that is whole can have another.
    if (!cursors.length && !nextCursor) entries.sort(foldersFirst);
    table.show(entries, ifEmpty ?? (wanted ? `No name contains “${wanted}”.` : undefined));
    pager.show(`Page ${cursors.length + 1}`, cursors.length > 0, nextCursor !== null);
  }

  async function load(): Promise<void> {
    const wanted = filter.value.trim();
    const request = (latest = files.list(path, wanted, cursors.at(-1)));
    try {
      const page = await request;
      if (request === latest) show(page, wanted);
    } catch (error) {
      if (request === latest)
        show({ entries: [], next_cursor: null }, wanted, sentence(problem(error)));
    }
  }

  const pager = new Pager((by) => {
    if (by < 0) cursors.pop();
    else if (nextCursor) cursors.push(nextCursor);
    return load();
  });
  filter.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      cursors = [];
      if (!life.aborted) void load();
    }, TYPING_PAUSE_MS);
  };
  lastUploaded.watch(life, (target) => {
    if (target?.owner === files.owner && target.folder === path) void load();
  });
  void load();
  const content = h("div", {}, pager.element, table.element);
  return [[filter, button("Refresh", load), uploadButton(place)], content];
}

async function file({ files, names }: Place, info: FileInfo): Promise<Parts> {
  if (info.file_type !== "file") return [[], empty("This is neither a file nor a folder.")];
  const start = await files.readStart(pathOf(names), PREVIEW_MAX);
  const isCut = info.size_bytes > PREVIEW_MAX;
  const extent = `${isCut ? `The first ${bytes(PREVIEW_MAX)} of ` : ""}${bytes(info.size_bytes)}`;
  const text = new TextDecoder().decode(start).replaceAll("\r\n", "\n");
  return [
    [muted(extent), downloadButton(files, names)],
    start.includes(0) ? empty("This file is not text.") : h("pre", { tabIndex: 0 }, text),
  ];
}

async function openWorkingFolder(life: AbortSignal, files: Files): Promise<void> {
  const path = await files.workingFolder().catch(() => "/");
  if (!life.aborted) location.replace(fragmentOf(files, namesOf(path)));
}

/** Without a path it opens the working folder. */
export function filesView(life: AbortSignal, files: Files, encodedPath: string): HTMLElement {
  const body = h("div", {}, empty("Loading…"));
  if (!encodedPath) {
    void openWorkingFolder(life, files);
    return h("section", { className: "card" }, body);
  }
  const place = { life, files, names: namesOf(percentDecode(encodedPath)) };
  const tools = row(pathBox(place));

  async function load(): Promise<void> {
    const info = await files.stat(pathOf(place.names));
    const [more, content] =
      info.file_type === "directory" ? folder(place) : await file(place, info);
    tools.append(row(...more));
    fill(body, content);
  }

  load().catch((error: unknown) => fill(body, empty(sentence(problem(error)))));
  return h("section", { className: "card" }, h("header", {}, crumbs(place), tools), body);
}
