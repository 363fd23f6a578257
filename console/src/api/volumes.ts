import { get } from "./client";
import type { Volume } from "./types";

interface VolumePage {
  volumes: Volume[];
  next_after: string | null;
}

/** This list has SPACE's form of a page, which no other list has. */
export async function listVolumes(): Promise<Volume[]> {
  const volumes: Volume[] = [];
  const query = new URLSearchParams({ limit: "1000" });
  for (;;) {
    const page = await get<VolumePage>(`/v1/volumes?${query.toString()}`);
    volumes.push(...page.volumes);
    if (!page.next_after) return volumes;
    query.set("after", page.next_after);
  }
}
