/** Keeps the API key, for this tab alone and only until it is closed. */

const ITEM = "airlock.key";
const REASON_ITEM = "airlock.signed-out";

export function storedKey(): string | null {
  return sessionStorage.getItem(ITEM);
}

export function storeKey(key: string): void {
  sessionStorage.setItem(ITEM, key);
}

/** Reloads too, so that nothing that the key could see stays in the page. */
export function signOut(reason?: string): void {
  sessionStorage.removeItem(ITEM);
  if (reason) sessionStorage.setItem(REASON_ITEM, reason);
  location.reload();
}

export function takeSignOutReason(): string | null {
  const reason = sessionStorage.getItem(REASON_ITEM);
  sessionStorage.removeItem(REASON_ITEM);
  return reason;
}
