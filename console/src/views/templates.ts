/** Templates, and the builds that made them. */
import { get, list, send } from "../api/client";
import type { Build, Page, Template, Variant } from "../api/types";
import { confirm } from "../ui/dialog";
import type { Child } from "../ui/dom";
import { bytes, duration, scope, shortId, time } from "../ui/format";
import { poll } from "../ui/poll";
import { Table } from "../ui/table";
import { about, button, card, link, mono, muted, page, row, state, tag } from "../ui/widgets";

function latest({ variants }: Template): Variant | undefined {
  return variants.find(({ tags }) => tags.includes("latest")) ?? variants[0];
}

function owner(template: Template): string {
  return template.shared ? "shared" : scope(template.scope);
}

function templatesTable(life: AbortSignal): HTMLElement {
  function actions(template: Template): Child {
    const { id, name, shared } = template;
    const consequence = "No sandbox can be created from this template any more.";
    const remove = (): Promise<void> =>
      confirm("Delete", `${name} (${owner(template)})`, consequence, () =>
        send("DELETE", `${shared ? "/admin/api" : ""}/v1/templates/${id}`),
      ).then(refresh);
    return template.deletable && about(name, button("Delete", remove, "danger"));
  }

  const table = new Table<Template>(
    [
      ["Name", ({ name }) => name],
      ["Owner", owner],
      ["Description", ({ description }) => muted(description), "wide"],
      ["Tags", ({ variants }) => row(...variants.flatMap(({ tags }) => tags.map((t) => tag(t))))],
      ["Size", (template) => bytes(latest(template)?.artifact_size_bytes), "number"],
      ["Built", (template) => time(latest(template)?.built_at), "number"],
      ["Actions", actions, "actions"],
    ],
    ({ id }) => id,
    "No templates.",
  );
  const refresh = poll(life, 3000, async () => table.show(await list("/v1/templates")));
  return table.element;
}

function buildsCard(life: AbortSignal): HTMLElement {
  const table = new Table<Build>(
    [
      ["Build", ({ job_id }) => link(`#/templates/builds/${job_id}`, mono(shortId(job_id)))],
      ["Template", (build) => build.template_name],
      ["Owner", (build) => scope(build.scope)],
      ["State", (build) => state(build.state)],
      ["Error", (build) => muted(build.state === "failed" && build.error), "prose"],
      ["Started", (build) => time(build.created_at), "number"],
      ["Took", (build) => duration(build.created_at, build.completed_at), "number"],
    ],
    (build) => build.job_id,
    "No builds. Start one with “airlock template build”.",
  );
  poll(life, 2000, async () => table.show((await get<Page<Build>>("/v1/builds")).data));
  return card("Recent builds", [], table.element);
}

export function templatesView(life: AbortSignal): HTMLElement {
  return page("Templates", [], templatesTable(life), buildsCard(life));
}
