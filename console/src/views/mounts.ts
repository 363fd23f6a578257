/** The volumes that a sandbox has mounted. */
import { operate } from "../api/operations";
import type { Sandbox, VolumeMount } from "../api/types";
import { listVolumes } from "../api/volumes";
import { ask, confirm } from "../ui/dialog";
import { checkbox, field, input } from "../ui/form";
import { tell } from "../ui/notices";
import { Table } from "../ui/table";
import { about, button, card, link, mono, select } from "../ui/widgets";
import type { Watched } from "../watched";

async function mount(path: string): Promise<void> {
  const volumes = await listVolumes();
  if (!volumes.length) {
    tell("There are no volumes. The Volumes page makes one.");
    return;
  }
  const volume = select(
    "Volume",
    volumes.map(({ id, name }) => [id, name]),
  );
  const [place, readOnly] = [input({ required: true, placeholder: "/data" }), input()];
  const body = [
    field("Volume", volume),
    field("Path", place, { api: "mount" }),
    checkbox("Read-only", readOnly),
  ];
  function action(): Promise<unknown> {
    const permissions = readOnly.checked ? "read_only" : "read_write";
    const json = { volume_id: volume.value, mount: place.value.trim(), permissions };
    return operate("POST", `${path}:mount`, { json });
  }
  await ask({ heading: "Mount a volume", body, verb: "Mount", action });
}

function unmount(path: string, { mount: place }: VolumeMount): Promise<boolean> {
  return confirm("Unmount", place, "Files that are still open there fail from then on.", () =>
    operate("POST", `${path}:unmount`, { json: { mount: place } }),
  );
}

export function mountsCard(life: AbortSignal, sandbox: Watched<Sandbox>): HTMLElement {
  const path = `/v1/sandboxes/${sandbox.value.id}`;
  const table = new Table<VolumeMount>(
    [
      ["Path", (each) => mono(each.mount), "wide"],
      ["Volume", (each) => link(`#/volumes/${each.volume_id}`, each.name)],
      ["Access", (each) => (each.permissions === "read_only" ? "read-only" : "read and write")],
      [
        "Actions",
        (each) =>
          about(
            each.mount,
            button("Unmount", () => unmount(path, each)),
          ),
        "actions",
      ],
    ],
    (each) => each.mount,
    "No volume is mounted.",
  );
  table.show(sandbox.value.volume_mounts);
  sandbox.watch(life, ({ volume_mounts }) => table.show(volume_mounts));
  return card("Volumes", [button("Mount", () => mount(path))], table.element);
}
