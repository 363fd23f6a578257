/** What the console reads of the schemas in /openapi.json. */

export interface Page<T> {
  data: T[];
  next_cursor: string | null;
}

/** The key that the console is signed in with. */
export interface Caller extends Scope {
  id: string;
  admin: boolean;
}

export interface System {
  key: Caller;
  version: string;
  vmm: string | null;
  accelerator: string | null;
}

export interface Resources {
  vcpu?: number | null;
  memory_mib?: number | null;
  disk_mib?: number | null;
}

export interface Ancestor {
  id: string;
  name: string | null;
  created_at: string;
}

export interface Sandbox {
  id: string;
  name: string | null;
  state: string;
  state_reason: { code: string; message: string } | null;
  template: string;
  template_digest: string;
  resolved_resources: Resources;
  pending_resources: Resources | null;
  vmm: string | null;
  accelerator: string | null;
  workdir: string | null;
  record: boolean;
  record_budget_mib: number | null;
  replay_of: string | null;
  metadata: Record<string, string>;
  created_at: string;
  updated_at: string;
  idle_timeout: string | null;
  idle_action: string | null;
  project: string | null;
  user: string | null;
  node_id?: string | null;
  parent_id: string | null;
  ancestors: Ancestor[];
  volume_mounts: VolumeMount[];
}

export interface VolumeMount {
  volume_id: string;
  name: string;
  mount: string;
  permissions: "read_write" | "read_only";
}

export interface Volume {
  id: string;
  name: string;
  scope: Scope;
  size_mib: number | null;
  used_bytes: number;
  node_id: string | null;
  created_at: string;
  sandbox_ids?: string[];
}

export interface Accepted {
  operation_id: string;
  sandbox_id: string;
  sandbox_ids?: string[];
  undo_step?: number;
}

export interface Operation {
  state: "queued" | "running" | "succeeded" | "failed" | "expired";
  terminal_error_code: string | null;
  terminal_error: { message: string } | null;
}

export interface Stats {
  memory_current: number;
  cpu_usage_usec: number;
}

export interface Snapshot {
  id: string;
  sandbox_id: string;
  template: string;
  label: string | null;
  failure_reason: string | null;
  state: string;
  snapshot_type: string;
  size_bytes: number | null;
  exclusive_bytes?: number | null;
  created_at: string;
}

export interface Space {
  size_bytes: number;
  exclusive_bytes: number;
  shared_bytes: number;
}

export interface StorageKind extends Space {
  count: number;
  items?: (Space & { id: string; name: string | null; state: string | null })[];
}

export interface FileSystem {
  folder: string;
  type: string | null;
  size_bytes: number;
  used_bytes: number;
  available_bytes: number;
  counted_bytes: number;
}

export interface NodeStorage {
  id: string;
  complete: boolean;
  size_bytes: number;
  sandboxes: StorageKind;
  snapshots: StorageKind;
  templates: StorageKind;
  build_cache: StorageKind;
  spares?: StorageKind;
  other?: StorageKind;
  file_systems?: FileSystem[];
}

export interface Storage {
  nodes: NodeStorage[];
  missing_nodes: string[];
}

export interface Selector {
  domain?: string;
  wildcard_domain?: string;
  ip?: string;
  cidr?: string;
  git?: string;
  sandbox?: string;
  name?: string;
  port?: number;
  ports?: number[];
  methods?: string[];
  paths?: string[];
  write?: boolean;
  branches?: string[];
}

export interface SecretReference {
  secret?: string;
  credential_reference_id?: string;
}

export interface HeaderBinding extends SecretReference {
  header_name: string;
  value_template?: string;
  basic_username?: string;
  value?: string;
}

export interface Bindings {
  credential_header_bindings?: HeaderBinding[];
  credential_placeholders?: (SecretReference & { env: string })[];
  aws_signature?: SecretReference;
}

export interface CredentialRule extends Bindings {
  rule_id: string;
  destination: { exact_host?: string; wildcard_host?: string; port?: number; path_prefix?: string };
  supported_http_methods?: string[];
  final?: boolean;
  exclusive?: boolean;
}

export interface Policy {
  egress: { default_action: string; allow: Selector[]; deny: Selector[] };
  tls_interception: string;
  tls_interception_exemptions: Selector[];
  network_credential_rules: CredentialRule[];
  read_only?: { except?: Selector[] };
  profiles?: string[];
}

/** A question that waits for a person. Its host, method and path are the guest's words. */
export interface Approval {
  id: string;
  sandbox_id: string;
  sandbox_name: string | null;
  host: string;
  port: number;
  method?: string;
  path?: string;
  expires_at: string;
}

export interface AuditRecord {
  id: string;
  time: string;
  last_time: string;
  count: number;
  dropped: string[];
  sandbox_id: string;
  sandbox_name: string | null;
  kind: string;
  decision: "allow" | "deny";
  host: string | null;
  port: number | null;
  method: string | null;
  path: string | null;
  rule: string | null;
  reason: string | null;
  secret_name: string | null;
}

export type StepEgress = Pick<
  AuditRecord,
  "kind" | "decision" | "host" | "port" | "method" | "path" | "secret_name" | "count"
>;

export interface Difference {
  step: number | null;
  kind: string;
  diverges: boolean;
  message: string;
}

/** Which of the optional fields it has depends on its kind. */
export interface Step {
  step: number;
  time: string;
  ended_at: string | null;
  kind: string;
  key_id: string | null;
  outcome: string;
  error?: string;
  checkpoint: boolean;
  egress: StepEgress[];
  has_more_egress: boolean;
  is_cut?: boolean;

  command?: string[];
  process_id?: string;
  user?: string;
  cwd?: string | null;
  variables?: string[];
  exit_code?: number | null;
  output_bytes?: number;
  is_resumed?: boolean;

  action?: string;
  path?: string;
  new_path?: string;
  size?: number;

  state?: string;
  reason?: string;
  template?: string;
  parent_id?: string;
  network_policy?: Policy;
  auto_lifecycle?: object;
  metadata?: Record<string, string>;
  resources?: Resources;
  snapshot_id?: string;
  sandbox_ids?: string[];
  at_step?: number;

  host?: string;
  port?: number;
  method?: string;

  cause?: string;
  to_step?: number;
  undo_step?: number;

  source_id?: string;
  from_step?: number;
  live?: boolean;
  result?: string;
  differences?: Difference[];
  unrecorded?: { step: number | null; what: string }[];
}

export interface FileChange {
  path: string;
  change: "added" | "modified" | "deleted";
  type: FileInfo["file_type"];
  old_size: number | null;
  new_size: number | null;
}

export interface Diff {
  changes: FileChange[];
  is_cut: boolean;
  patch?: string;
  patch_is_cut?: boolean;
}

export interface FolderPage {
  entries: FileInfo[];
  next_cursor: string | null;
}

export interface FileInfo {
  path: string;
  path_base64?: string;
  name: string;
  name_base64?: string;
  file_type: "file" | "directory" | "symlink" | "other";
  size_bytes: number;
  mode: number;
  owner_uid: number;
  owner_gid: number;
  modified_at: string;
  symlink_target: string | null;
}

export interface Attachable {
  attach: { url: string; token: string };
}

export type SessionEvent =
  | { type: "stdout" | "stderr"; seq: number; data_base64: string }
  | { type: "process_exited"; exit_code: number }
  | {
      type: "error";
      code: string;
      message: string;
      retryable: boolean;
      details?: { state?: string };
    }
  | { type: "closed"; reason: string }
  | { type: "attached" | "process_started" | "resync_required" | "input_accepted" };

export interface Variant {
  content_hash: string;
  config: { workdir?: string; user?: string };
  tags: string[];
  built_at?: string | null;
  artifact_size_bytes?: number | null;
}

export interface Template {
  id: string;
  scope: Scope;
  usable: boolean;
  deletable: boolean;
  name: string;
  description?: string | null;
  shared: boolean;
  variants: Variant[];
}

export interface Build {
  job_id: string;
  template_name: string;
  state: "pending" | "running" | "succeeded" | "failed" | "cancelled";
  scope: Scope;
  refused_hosts: string[];
  error: string | null;
  log: string;
  log_offset: number;
  created_at: string;
  completed_at: string | null;
}

export interface Scope {
  project: string | null;
  user: string | null;
  sandbox_id?: string | null;
}

export type SecretKind = "plain" | "oauth2" | "github-app" | "aws" | "aws-secrets-manager";

export interface Secret {
  id: string;
  name: string;
  kind: SecretKind;
  hosts: string[];
  scope: Scope;
  version: number;
  created_at: string;
  updated_at: string;
}

export interface Organisation {
  id: string;
  slug: string;
}

export interface ApiKey extends Scope {
  org_id: string;
  id: string;
  name: string;
  admin: boolean;
  allowed_surfaces: string[];
  created_at: string;
  last_used_at: string | null;
  revoked_at: string | null;
}

export interface ClusterNode {
  id: string;
  name: string;
  state: string;
  address: string | null;
  version: string;
  vmm: string | null;
  accelerator: string | null;
  memory_mib: number;
  free_memory_mib: number;
  running: number;
  sandboxes: number;
}
