/** The server's rules for scopes, so that the console offers only what will be accepted. */
import type { Scope, Secret } from "./types";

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
