/** The selectors of a network policy: making them, and what they cover. */
import type { AuditRecord, CredentialRule, Policy, Selector } from "./types";

export const WEB_PORTS = [80, 443];

/** A git rule as a selector of its host and port. */
function hostPart(selector: Selector): Selector {
  if (!selector.git) return selector;
  const [host = "", port] = selector.git.replace(/\/.*/, "").split(":");
  return selectorFor(host, port ? [Number(port)] : listedPorts(selector));
}

export function targetOf(selector: Selector): string {
  if (selector.sandbox) return `${selector.name ?? selector.sandbox}.sandbox.internal`;
  const { domain, wildcard_domain, ip, cidr, git } = selector;
  return domain ?? wildcard_domain ?? ip ?? cidr ?? git ?? "";
}

export function listedPorts(selector: Selector): number[] {
  return selector.ports ?? (selector.port ? [selector.port] : []);
}

function isByName(selector: Selector): boolean {
  return selector.domain !== undefined || selector.wildcard_domain !== undefined;
}

/** Whether it covers only some of a host's requests. */
function isNarrow({ git, methods, paths }: Selector): boolean {
  return !!(git ?? methods ?? paths);
}

/** The ports that an allow rule opens. None stands for all. */
function openedPorts(selector: Selector): number[] {
  const ports = listedPorts(selector);
  return !ports.length && isByName(selector) ? WEB_PORTS : ports;
}

/** The rule for a name or an address that the user typed or a guest asked for. */
export function selectorFor(host: string, ports: number[] = []): Selector {
  const only = ports.length ? { ports } : {};
  if (/^[\d.]+$/.test(host)) return { ip: host, ...only };
  if (/^[\d.]+\/\d+$/.test(host)) return { cidr: host, ...only };
  return host.startsWith("*.") ? { wildcard_domain: host, ...only } : { domain: host, ...only };
}

/** The requests that a credential rule is about. */
export function selectorOfCredentialRule(rule: CredentialRule): Selector {
  const { exact_host, wildcard_host, port, path_prefix } = rule.destination;
  return {
    ...selectorFor(exact_host ?? wildcard_host ?? "", [port ?? 443]),
    methods: rule.supported_http_methods,
    paths: path_prefix ? [path_prefix] : undefined,
  };
}

/** A lookup's port is the resolver's, and says nothing of where the guest meant to go. */
export function portOf(record: Pick<AuditRecord, "kind" | "port">): number | null {
  return record.kind === "dns" ? null : record.port;
}

export interface Destination {
  host: string;
  /** Null for a lookup. */
  port: number | null;
  /** Then a wide range does not open it, nor does the default action. */
  isPrivate: boolean;
}

/**
 * What was refused, if the server advises an allow rule for that very host. A guest chooses the
 * host, so one that reads as a wildcard or a range does not count.
 */
export function allowable(record: AuditRecord): Destination | null {
  const { host, reason } = record;
  if (record.decision !== "deny" || !host || !reason || /[*/]/.test(host)) return null;
  const port = portOf(record);
  if (port === null && record.kind !== "dns") return null;
  const advised = [selectorFor(host), selectorFor(host, port === null ? [] : [port])];
  if (!advised.some((rule) => reason.endsWith(`add ${JSON.stringify(rule)} to egress.allow`)))
    return null;
  return { host, port, isPrivate: reason.includes(" private address") };
}

function addressValue(address: string): number {
  if (!/^\d+(\.\d+){3}$/.test(address)) return NaN;
  return address.split(".").reduce((value, part) => value * 256 + Number(part), 0);
}

function rangeHolds(range: string, address: string): boolean {
  const [first = "", bits] = range.split("/");
  const size = 2 ** (32 - Number(bits));
  return Math.floor(addressValue(first) / size) === Math.floor(addressValue(address) / size);
}

export function matchesHost(selector: Selector, host: string): boolean {
  const target = targetOf(selector).toLowerCase().replace(/\.$/, "");
  if (selector.cidr) return rangeHolds(target, host);
  return selector.wildcard_domain ? host.endsWith(target.slice(1)) : host === target;
}

function denies(selector: Selector, { host, port }: Destination): boolean {
  const ports = listedPorts(selector);
  return matchesHost(selector, host) && (!ports.length || ports.some((each) => each === port));
}

function admits(selector: Selector, { host, port, isPrivate }: Destination): boolean {
  if (!matchesHost(selector, host) || (isPrivate && selector.cidr)) return false;
  const ports = openedPorts(selector);
  return port === null || !ports.length || ports.includes(port);
}

export type Standing =
  | { verdict: "denied" | "unlisted" }
  /** Rules for methods, paths or repositories decide each request. */
  | { verdict: "partly" }
  | { verdict: "allowed"; /** None is all. */ ports: number[] };

/** What a policy's own lists say about a destination. The operator's profiles are not known. */
export function standing({ egress }: Policy, destination: Destination): Standing {
  const denying = egress.deny.filter((rule) => denies(hostPart(rule), destination));
  if (!denying.every(isNarrow)) return { verdict: "denied" };
  const isOpen = egress.default_action === "allow" && !destination.isPrivate;
  const admitting = egress.allow.filter((rule) => admits(hostPart(rule), destination));
  if (!isOpen && !admitting.length) return { verdict: "unlisted" };
  const whole = admitting.filter((rule) => !isNarrow(rule));
  if (denying.length || (!isOpen && !whole.length)) return { verdict: "partly" };
  const ports = isOpen ? [] : [...new Set(whole.flatMap(openedPorts))].sort((a, b) => a - b);
  return { verdict: "allowed", ports };
}
