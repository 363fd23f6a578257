/** The form that changes a sandbox's size. */
import { operate } from "../api/operations";
import type { Sandbox } from "../api/types";
import { ask } from "../ui/dialog";
import { h } from "../ui/dom";
import { checkbox, field, input } from "../ui/form";

function amount(value?: number | null): HTMLInputElement {
  return input({ type: "number", min: "1", required: true, defaultValue: String(value ?? "") });
}

/** What is unchanged is left out, so that a ceiling which has since been lowered spares it. */
function change(control: HTMLInputElement): number | undefined {
  return control.value === control.defaultValue ? undefined : control.valueAsNumber;
}

export function resize(path: string, sandbox: Sandbox): Promise<boolean> {
  const size = sandbox.pending_resources ?? sandbox.resolved_resources;
  const [vcpu, memory, disk] = [amount(size.vcpu), amount(size.memory_mib), amount(size.disk_mib)];
  const restart = input();
  const growing = sandbox.vmm === "firecracker" ? "The disk and the memory grow" : "The disk grows";
  const body = [
    h(
      "div",
      { className: "pair" },
      field("vCPUs", vcpu, { api: "resources.vcpu" }),
      field("Memory in MiB", memory, { api: "resources.memory_mib" }),
    ),
    field("Disk in MiB", disk, {
      hint: `${growing} while the sandbox runs. Other changes wait for its next start.`,
      api: "resources.disk_mib",
    }),
    checkbox("Restart now, which ends its processes", restart),
  ];
  function action(): Promise<unknown> {
    const resources = { vcpu: change(vcpu), memory_mib: change(memory), disk_mib: change(disk) };
    return operate("PATCH", path, { json: { resources, restart: restart.checked } });
  }
  return ask({ heading: "Resize", body, verb: "Resize", action });
}
