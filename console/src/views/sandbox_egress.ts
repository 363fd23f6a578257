/** A sandbox's Egress tab: its questions, its policy and its gateway's decisions. */
import { readPolicy } from "../api/policy";
import type { Sandbox } from "../api/types";
import { h } from "../ui/dom";
import { poll } from "../ui/poll";
import type { Watched } from "../watched";
import { credentialsCard } from "./credential_rules";
import { decisionsCard } from "./egress";
import { policyCard } from "./policy";
import { questionsCard } from "./questions";

export function sandboxEgress(life: AbortSignal, sandbox: Watched<Sandbox>): HTMLElement {
  const { id } = sandbox.value;
  const changed = (): void => refresh();
  const questions = questionsCard(life, id, changed);
  const [rules, showRules] = policyCard(id, changed);
  const [credentials, showCredentials] = credentialsCard(life, sandbox.value, changed);
  const cards = [questions, rules, credentials, decisionsCard(life, id)];
  // The cards come all at once, because the policy decides where each of them stands.
  const element = h("div", { className: "stack", hidden: true }, ...cards);
  const refresh = poll(life, 2000, async () => {
    const policy = await readPolicy(id);
    questions.hidden = policy.egress.default_action !== "ask";
    showRules(policy);
    showCredentials(policy);
    element.hidden = false;
  });
  return element;
}
