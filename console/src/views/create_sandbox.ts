/** The forms for a new sandbox. */
import { list } from "../api/client";
import { operate } from "../api/operations";
import { selectorFor } from "../api/selectors";
import type { Snapshot, Template } from "../api/types";
import { go, untilNavigation } from "../router";
import { ask } from "../ui/dialog";
import { type Child, h } from "../ui/dom";
import { checkbox, field, input, optional, words } from "../ui/form";
import { select } from "../ui/widgets";

function references({ name, variants }: Template): string[] {
  return variants.flatMap(({ tags }) => tags.map((t) => (t === "latest" ? name : `${name}:${t}`)));
}

function amount(): HTMLInputElement {
  return input({ type: "number", min: "1", placeholder: "the template's" });
}

/** Opens the new sandbox's page, unless the user has gone elsewhere meanwhile. */
async function create(heading: string, fields: Child[], request: () => object): Promise<void> {
  const [name, record] = [input(), input()];
  let id = "";
  async function action(): Promise<void> {
    const json = { name: optional(name), record: record.checked || undefined, ...request() };
    id = (await operate("POST", "/v1/sandboxes", { json })).sandbox_id;
  }
  const body = [
    field("Name", name, { api: "name" }),
    ...fields,
    checkbox("Record, so that it can be rewound and replayed", record),
  ];
  if (await ask({ heading, body, verb: "Create", action })) go(`#/sandboxes/${id}`);
}

export async function createSandbox(): Promise<void> {
  const here = untilNavigation();
  const templates = (await list<Template>("/v1/templates")).filter(({ usable }) => usable);
  if (here.aborted) return;
  const template = select(
    "Template",
    [...new Set(["seed", ...templates.flatMap(references)])].map((each) => [each, each]),
  );
  const [hosts, vcpu, memory] = [input(), amount(), amount()];
  const fields = [
    field("Template", template, { api: "template" }),
    h(
      "div",
      { className: "pair" },
      field("vCPUs", vcpu, { api: "resources.vcpu" }),
      field("Memory in MiB", memory, { api: "resources.memory_mib" }),
    ),
    field("Allowed hosts", hosts, {
      hint: "Names, *.wildcards or ranges. Empty keeps the template's policy.",
      api: "network_policy",
    }),
  ];
  await create("New sandbox", fields, () => {
    const allow = words(hosts).map((host) => selectorFor(host));
    return {
      template: template.value,
      resources: { vcpu: +vcpu.value || undefined, memory_mib: +memory.value || undefined },
      network_policy: allow.length ? { egress: { allow } } : undefined,
    };
  });
}

export function createFromSnapshot(snapshot: Snapshot, name: string): Promise<void> {
  const start = snapshot.snapshot_type === "disk" ? "boots from its disk" : "runs on from it";
  const note = h("p", {}, `The sandbox ${start}, with its size, variables and network policy.`);
  return create(`New sandbox from ${name}`, [note], () => ({ snapshot: snapshot.id }));
}
