/** The fields for what a secret holds: a value, or the settings that it is minted from. */
import type { SecretKind } from "../api/types";
import { field, input, optional, pair, secretInput, textArea, words } from "../ui/form";
import { select } from "../ui/widgets";

/** The kinds whose content Airlock keeps. */
export type StoredKind = Exclude<SecretKind, "aws-secrets-manager">;

export const KINDS: [StoredKind, string][] = [
  ["plain", "plain: sent as it is"],
  ["oauth2", "oauth2: access tokens of an OAuth 2 client"],
  ["github-app", "github-app: installation tokens"],
  ["aws", "aws: keys that sign requests"],
];

interface Control {
  element: HTMLElement;
  /** Undefined leaves the setting out. */
  read: () => unknown;
}

type Setting = [key: string, label: string, control: Control, hint?: string];

const REQUIRED = { required: true };

function text(properties: Partial<HTMLInputElement> = {}): Control {
  const element = input(properties);
  return { element, read: () => optional(element) };
}

function confidential({ required } = { required: false }): Control {
  const element = Object.assign(secretInput(), { required });
  return { element, read: () => element.value || undefined };
}

function id(): Control {
  const element = input({ ...REQUIRED, type: "number", min: "1" });
  return { element, read: () => Number(element.value) };
}

function names(): Control {
  const element = input(REQUIRED);
  return { element, read: () => words(element) };
}

function pem(): Control {
  const element = textArea({ ...REQUIRED, rows: 3 });
  return { element, read: () => element.value };
}

function permissions(): Control {
  const element = input({
    pattern: "[\\s,]*(\\w+=(read|write|admin)([\\s,]+|$))*",
    title: "Such as contents=read, issues=write",
  });
  function read(): unknown {
    const pairs = words(element).map((word) => word.split("="));
    return pairs.length ? Object.fromEntries(pairs) : undefined;
  }
  return { element, read };
}

function clientAuth(): Control {
  const element = select("Client authentication", [
    ["basic", "In a header"],
    ["post", "In the body"],
  ]);
  return { element, read: () => element.value };
}

/* Each inner list is one line of the form. */
const SETTINGS: Record<Exclude<StoredKind, "plain">, () => Setting[][]> = {
  oauth2: () => [
    [["token_url", "Token URL", text(REQUIRED)]],
    [
      ["client_id", "Client id", text(REQUIRED)],
      ["client_secret", "Client secret", confidential()],
    ],
    [
      [
        "refresh_token",
        "Refresh token",
        confidential(),
        "Without one, the grant is client_credentials.",
      ],
    ],
    [
      ["scope", "Scopes", text()],
      ["audience", "Audience", text()],
    ],
    [["client_auth", "Client authentication", clientAuth()]],
  ],
  "github-app": () => [
    [
      ["app_id", "App id", id()],
      ["installation_id", "Installation id", id()],
    ],
    [["private_key", "Private key", pem(), "As PEM."]],
    [["repositories", "Repositories", names(), "Without their owner."]],
    [
      [
        "permissions",
        "Permissions",
        permissions(),
        "Such as contents=read. Without any, all that the installation has.",
      ],
    ],
    [["api_url", "API URL", text({ placeholder: "GitHub's" })]],
  ],
  aws: () => [
    [
      ["access_key_id", "Access key id", text(REQUIRED)],
      ["secret_access_key", "Secret access key", confidential(REQUIRED)],
    ],
    [["session_token", "Session token", confidential(), "Only for a temporary key."]],
    [
      ["role_arn", "Role ARN", text({ placeholder: "none" })],
      ["external_id", "External id", text()],
    ],
    [
      ["region", "Region of STS", text()],
      ["sts_url", "STS URL", text({ placeholder: "the region's" })],
    ],
  ],
};

/** `read` gives the part of a request that creates or rotates the secret. */
export function contentFields(
  kind: StoredKind,
  valueLabel = "Value",
): { fields: HTMLElement[]; read: () => object } {
  if (kind === "plain") {
    const value = secretInput();
    const fields = [field(valueLabel, value, { api: "value" })];
    return { fields, read: () => ({ value: value.value }) };
  }
  const lines = SETTINGS[kind]();
  const draw = ([key, label, { element }, hint]: Setting): HTMLElement =>
    field(label, element, { hint, api: `settings.${key}` });
  return {
    fields: lines.flatMap((line) => (line.length > 1 ? pair(...line.map(draw)) : line.map(draw))),
    read: () => ({
      settings: Object.fromEntries(lines.flat().map(([key, , { read }]) => [key, read()])),
    }),
  };
}
