/** A whole policy as text, for what the forms cannot say. */
import { hasStatus } from "../api/errors";
import { readTaggedPolicy, replacePolicy } from "../api/policy";
import { untilNavigation } from "../router";
import { ask } from "../ui/dialog";
import { field, textArea } from "../ui/form";
import { problem } from "../ui/format";

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`that is not JSON: ${problem(error)}`);
  }
}

export async function editAsJson(id: string): Promise<void> {
  const here = untilNavigation();
  const { policy, tag } = await readTaggedPolicy(id);
  if (here.aborted) return;
  const text = textArea({ className: "document", rows: 22, required: true });
  text.value = JSON.stringify(policy, null, 2);
  text.setSelectionRange(0, 0);
  const hint = "[hidden] keeps a stored value, while its rule_id, host and header stay the same.";

  // Unlike a form's change, this one cannot be made again on top of someone else's.
  async function action(): Promise<void> {
    await replacePolicy(id, parse(text.value), tag).catch((error: unknown) => {
      if (!hasStatus(error, 412)) throw error;
      throw new Error(`${problem(error)}. Copy your changes, and open the editor again`);
    });
  }
  const body = [field("Policy", text, { hint, api: "network_policy" })];
  await ask({ heading: "Edit the policy", body, verb: "Save", action });
}
