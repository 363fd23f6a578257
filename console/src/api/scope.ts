/** The server's rules for scopes, so that the console offers only what will be accepted. */
import type { Sandbox, Scope, Secret } from "./types";

export function scopeContains(outer: Scope, inner: Scope): boolean {
  if (!outer.project && !outer.user) return true;
  return outer.project === inner.project && (!outer.user || outer.user === inner.user);
}

function narrowness({ scope }: Secret): number {
  if (scope.user) return 2;
  return scope.project ? 1 : 0;
}

/** Of the secrets that belong to no single sandbox, the one that a sandbox in `scope` gets. */
export function nearestSecret(candidates: Secret[], scope: Scope): Secret | undefined {
  const usable = candidates.filter(
    (secret) => !secret.scope.sandbox_id && scopeContains(secret.scope, scope),
  );
  return usable.sort((a, b) => narrowness(b) - narrowness(a))[0];
}

/** A fork also has the secrets that its ancestors had when they were forked. */
export function inheritedSecret(candidates: Secret[], sandbox: Sandbox): Secret | undefined {
  let forkedAt = sandbox.created_at;
  for (const ancestor of sandbox.ancestors) {
    const own = candidates.find((secret) => secret.scope.sandbox_id === ancestor.id);
    if (own && Date.parse(own.created_at) <= Date.parse(forkedAt)) return own;
    forkedAt = ancestor.created_at;
  }
  return undefined;
}

/** For each name, the secret that the sandbox gets by it. */
export function secretsOf(sandbox: Sandbox, all: Secret[]): Secret[] {
  return [...new Set(all.map(({ name }) => name))].sort().flatMap((name) => {
    const named = all.filter((secret) => secret.name === name);
    const own = named.find(({ scope }) => scope.sandbox_id === sandbox.id);
    return own ?? inheritedSecret(named, sandbox) ?? nearestSecret(named, sandbox) ?? [];
  });
}
