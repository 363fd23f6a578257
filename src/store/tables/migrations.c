/* The schema, as numbered steps. A released step never changes; a change is a new step. */
#include "store/tables/migrations.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/sql/db.h"
#include "store/tables/upgrade.h"

#define LAST_UNSEALED_SCHEMA 8 /* that of release 0.1.0 */
#define MEMBER_SILENT_AFTER SECONDS(15)

// clang-format off
static const char *const *const migrations[] = {
	/* 1 */
	STRINGS(
	"CREATE TABLE organisations ("
	"  id TEXT PRIMARY KEY, name TEXT NOT NULL, slug TEXT NOT NULL UNIQUE,"
	"  created_at BIGINT NOT NULL)",

	"CREATE TABLE api_keys ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL REFERENCES organisations (id),"
	"  name TEXT NOT NULL, digest TEXT NOT NULL UNIQUE, admin BIGINT NOT NULL,"
	"  surfaces BIGINT NOT NULL, created_at BIGINT NOT NULL, last_used_at BIGINT NOT NULL,"
	"  revoked_at BIGINT NOT NULL)",
	"CREATE INDEX api_keys_by_org ON api_keys (org_id, id)",

	"CREATE TABLE templates ("
	"  id TEXT PRIMARY KEY, name TEXT NOT NULL, tag TEXT NOT NULL, digest TEXT NOT NULL,"
	"  created_at BIGINT NOT NULL, UNIQUE (name, tag))",

	"CREATE TABLE sandboxes ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL REFERENCES organisations (id), name TEXT,"
	"  state TEXT NOT NULL, template TEXT NOT NULL, template_digest TEXT NOT NULL,"
	"  requested_vcpu BIGINT NOT NULL, requested_memory_mib BIGINT NOT NULL,"
	"  requested_disk_mib BIGINT NOT NULL,"
	"  vcpu BIGINT NOT NULL, memory_mib BIGINT NOT NULL, disk_mib BIGINT NOT NULL,"
	"  vmm TEXT, accelerator TEXT, env TEXT NOT NULL, metadata TEXT NOT NULL,"
	"  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL)",
	"CREATE INDEX sandboxes_by_org ON sandboxes (org_id, id)",

	"CREATE TABLE operations ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL REFERENCES organisations (id),"
	"  sandbox_id TEXT NOT NULL, place BIGINT NOT NULL, verb TEXT NOT NULL,"
	"  state TEXT NOT NULL, attempts BIGINT NOT NULL, error_code TEXT, error_message TEXT,"
	"  created_at BIGINT NOT NULL, started_at BIGINT NOT NULL, completed_at BIGINT NOT NULL,"
	"  updated_at BIGINT NOT NULL, UNIQUE (sandbox_id, place))",
	"CREATE INDEX operations_by_completion ON operations (completed_at, sandbox_id, place)",

	"CREATE TABLE sessions ("
	"  id TEXT PRIMARY KEY,"
	"  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
	"  key_id TEXT NOT NULL REFERENCES api_keys (id), state TEXT NOT NULL,"
	"  argv TEXT NOT NULL, env TEXT NOT NULL, cwd TEXT, user_name TEXT,"
	"  timeout_ms BIGINT NOT NULL, interactive BIGINT NOT NULL, pid BIGINT NOT NULL,"
	"  failure TEXT, failure_reason TEXT,"
	"  token_digest TEXT NOT NULL UNIQUE, token_expires_at BIGINT NOT NULL,"
	"  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL)",
	"CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id, state)",

	"CREATE TABLE replays ("
	"  id TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, result_id TEXT NOT NULL,"
	"  created_at BIGINT NOT NULL)",
	"CREATE INDEX replays_by_age ON replays (created_at)"),

	/* 2: egress. The empty policy denies everything. */
	STRINGS(
	"ALTER TABLE api_keys ADD project TEXT",
	"ALTER TABLE api_keys ADD user_name TEXT",
	"ALTER TABLE sandboxes ADD project TEXT",
	"ALTER TABLE sandboxes ADD user_name TEXT",
	"ALTER TABLE sandboxes ADD key_id TEXT",
	"ALTER TABLE sandboxes ADD network_policy TEXT NOT NULL DEFAULT '{}'",
	"ALTER TABLE operations ADD project TEXT",
	"ALTER TABLE operations ADD user_name TEXT",
	"ALTER TABLE operations ADD arguments TEXT",
	"ALTER TABLE operations ADD final_state TEXT",

	"CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
	"CREATE TABLE template_policies (name TEXT PRIMARY KEY, policy TEXT NOT NULL)",

	"CREATE TABLE secrets ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL REFERENCES organisations (id),"
	"  name TEXT NOT NULL, project TEXT, user_name TEXT,"
	"  sandbox_id TEXT,"
	"  hosts TEXT NOT NULL, sealed TEXT NOT NULL, version BIGINT NOT NULL,"
	"  rate_requests BIGINT NOT NULL, rate_seconds BIGINT NOT NULL,"
	"  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL)",
	"CREATE INDEX secrets_by_name ON secrets (org_id, name)",
	"CREATE TABLE secret_holders ("
	"  secret_id TEXT NOT NULL REFERENCES secrets (id) ON DELETE CASCADE,"
	"  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
	"  PRIMARY KEY (secret_id, sandbox_id))",
	"CREATE INDEX secret_holders_by_sandbox ON secret_holders (sandbox_id)",

	"CREATE TABLE audit ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL, sandbox_id TEXT NOT NULL, key_id TEXT,"
	"  project TEXT, user_name TEXT, of_secret BIGINT NOT NULL, kind TEXT NOT NULL,"
	"  decision TEXT NOT NULL, host TEXT, port BIGINT NOT NULL, method TEXT, path TEXT,"
	"  rule TEXT, reason TEXT, secret_id TEXT, secret_name TEXT,"
	"  events BIGINT NOT NULL, created_at BIGINT NOT NULL)",
	"CREATE INDEX audit_by_org ON audit (org_id, id)",
	"CREATE INDEX audit_by_share ON audit (sandbox_id, of_secret, id)",
	"CREATE TABLE audit_shares ("
	"  sandbox_id TEXT NOT NULL, of_secret BIGINT NOT NULL, records BIGINT NOT NULL,"
	"  updated_at BIGINT NOT NULL, PRIMARY KEY (sandbox_id, of_secret))",
	"CREATE INDEX audit_shares_by_size ON audit_shares (records DESC, updated_at)"),

	/* 3: snapshots and idle policies. A sandbox from before has none. */
	STRINGS(
	"ALTER TABLE sandboxes ADD parent_id TEXT",
	"ALTER TABLE sandboxes ADD idle_policy TEXT NOT NULL DEFAULT '{}'",
	"ALTER TABLE sandboxes ADD snapshot_schedule TEXT NOT NULL DEFAULT '{}'",
	"ALTER TABLE operations ADD automatic BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE operations ADD first_state TEXT",
	"ALTER TABLE operations ADD snapshot_id TEXT",
	"CREATE INDEX operations_by_snapshot ON operations (snapshot_id) WHERE snapshot_id IS NOT NULL",

	"CREATE TABLE activity ("
	"  sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,"
	"  accessed_at BIGINT NOT NULL, commanded_at BIGINT NOT NULL, due_at BIGINT NOT NULL)",
	"CREATE INDEX activity_by_due ON activity (due_at)",
	"INSERT INTO activity SELECT id, updated_at, updated_at, 0 FROM sandboxes",

	"CREATE TABLE snapshots ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL REFERENCES organisations (id),"
	"  sandbox_id TEXT NOT NULL, label TEXT, project TEXT, user_name TEXT, tier TEXT NOT NULL,"
	"  state TEXT NOT NULL, has_memory BIGINT NOT NULL, doomed BIGINT NOT NULL, failure TEXT,"
	"  template TEXT NOT NULL, template_digest TEXT NOT NULL,"
	"  vcpu BIGINT NOT NULL, memory_mib BIGINT NOT NULL, disk_mib BIGINT NOT NULL,"
	"  env TEXT NOT NULL, metadata TEXT NOT NULL, network_policy TEXT NOT NULL,"
	"  idle_policy TEXT NOT NULL, size_bytes BIGINT NOT NULL, paused_ms BIGINT NOT NULL,"
	"  created_at BIGINT NOT NULL)",
	"CREATE INDEX snapshots_by_org ON snapshots (org_id, id)",
	"CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, tier, id)",
	"CREATE INDEX snapshots_doomed ON snapshots (id) WHERE doomed = 1",

	/* A process keeps its id in a fork, and in a snapshot, which may stand for its sandbox. */
	"ALTER TABLE sessions RENAME TO old_sessions",
	"CREATE TABLE sessions ("
	"  id TEXT NOT NULL, sandbox_id TEXT NOT NULL,"
	"  key_id TEXT NOT NULL REFERENCES api_keys (id), state TEXT NOT NULL,"
	"  argv TEXT NOT NULL, env TEXT NOT NULL, cwd TEXT, user_name TEXT,"
	"  timeout_ms BIGINT NOT NULL, interactive BIGINT NOT NULL, pid BIGINT NOT NULL,"
	"  failure TEXT, failure_reason TEXT,"
	"  token_digest TEXT NOT NULL UNIQUE, token_expires_at BIGINT NOT NULL,"
	"  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, PRIMARY KEY (id, sandbox_id))",
	"INSERT INTO sessions SELECT * FROM old_sessions",
	"DROP TABLE old_sessions",
	"CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id, state)"),

	/* 4: terminals, watches and ports */
	STRINGS(
	"ALTER TABLE sessions ADD kind TEXT NOT NULL DEFAULT 'process'",
	"ALTER TABLE sessions ADD socket_stdin BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE sessions ADD pty_columns BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE sessions ADD pty_rows BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE sessions ADD port BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE sessions ADD protocol TEXT NOT NULL DEFAULT 'tcp'",
	"ALTER TABLE sessions ADD path TEXT",
	"ALTER TABLE sessions ADD is_recursive BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE sessions ADD attaches BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE sessions ADD last_seq BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE sessions ADD revoked_at BIGINT NOT NULL DEFAULT 0",
	"CREATE TABLE ports ("
	"  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
	"  port BIGINT NOT NULL, protocol TEXT NOT NULL, is_public BIGINT NOT NULL,"
	"  is_closed BIGINT NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL,"
	"  PRIMARY KEY (sandbox_id, port))"),

	/* 5: templates of one's own, and builds. Until now a template was its image. */
	STRINGS(
	"ALTER TABLE templates RENAME TO old_templates",
	"CREATE TABLE templates ("
	"  id TEXT PRIMARY KEY, owner TEXT NOT NULL, name TEXT NOT NULL, description TEXT,"
	"  network_policy TEXT NOT NULL,"
	"  vcpu BIGINT NOT NULL, memory_mib BIGINT NOT NULL, disk_mib BIGINT NOT NULL,"
	"  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, UNIQUE (owner, name))",
	"CREATE TABLE variants ("
	"  digest TEXT PRIMARY KEY, image TEXT NOT NULL, config TEXT NOT NULL, snapshot_id TEXT,"
	"  vcpu BIGINT NOT NULL, memory_mib BIGINT NOT NULL, disk_mib BIGINT NOT NULL,"
	"  size_bytes BIGINT NOT NULL, created_at BIGINT NOT NULL)",
	"CREATE TABLE tags ("
	"  template_id TEXT NOT NULL REFERENCES templates (id) ON DELETE CASCADE,"
	"  tag TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (template_id, tag))",
	"INSERT INTO templates SELECT id, 'shared', old_templates.name, NULL, coalesce(policy, '{}'),"
	"  0, 0, 0, created_at, created_at"
	"  FROM old_templates LEFT JOIN template_policies USING (name)",
	"INSERT INTO tags SELECT id, tag, digest FROM old_templates",
	"INSERT INTO variants SELECT digest, digest, '{}', NULL, 0, 0, 0, 0, 0 FROM ("
	"  SELECT digest FROM old_templates UNION SELECT template_digest FROM sandboxes"
	"  UNION SELECT template_digest FROM snapshots) AS known",
	"DROP TABLE old_templates",
	"DROP TABLE template_policies",

	"CREATE TABLE images (digest TEXT PRIMARY KEY, size_bytes BIGINT NOT NULL)",
	"CREATE TABLE build_cache ("
	"  digest TEXT PRIMARY KEY, owner TEXT NOT NULL, image TEXT NOT NULL, snapshot_id TEXT,"
	"  is_transient BIGINT NOT NULL, used_at BIGINT NOT NULL)",
	"CREATE TABLE builds ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL REFERENCES organisations (id),"
	"  project TEXT, user_name TEXT, owner TEXT NOT NULL, template TEXT NOT NULL,"
	"  state TEXT NOT NULL, digest TEXT,"
	"  error TEXT, log TEXT, log_offset BIGINT NOT NULL,"
	"  created_at BIGINT NOT NULL, completed_at BIGINT NOT NULL)",
	"CREATE INDEX builds_by_completion ON builds (completed_at)"),

	/* 6: what E2B's API needs */
	STRINGS(
	"CREATE TABLE leases ("
	" sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,"
	" term_ms BIGINT NOT NULL, ends_at BIGINT NOT NULL, ending TEXT NOT NULL,"
	" retention_ms BIGINT NOT NULL, ports_are_public BIGINT NOT NULL, notes TEXT NOT NULL)",
	"CREATE TABLE ticket_holders ("
	" sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
	" key_id TEXT NOT NULL REFERENCES api_keys (id), PRIMARY KEY (sandbox_id, key_id))",
	"ALTER TABLE secrets ADD metadata TEXT NOT NULL DEFAULT '{}'",
	"ALTER TABLE builds ADD log_lines_lost BIGINT NOT NULL DEFAULT 0"),

	/* 7: warm pools */
	STRINGS(
	"ALTER TABLE sandboxes ADD place TEXT",
	"CREATE INDEX sandboxes_in_order ON sandboxes (org_id, coalesce(place, id))",
	"DROP INDEX sandboxes_by_org",
	"CREATE TABLE warm_pools ("
	"  id TEXT PRIMARY KEY, template_id TEXT NOT NULL REFERENCES templates (id) ON DELETE CASCADE,"
	"  template_name TEXT NOT NULL, tag TEXT, hex_prefix TEXT, vcpu BIGINT NOT NULL,"
	"  memory_mib BIGINT NOT NULL, disk_mib BIGINT NOT NULL, target BIGINT NOT NULL,"
	"  is_enabled BIGINT NOT NULL)"),

	/* 8: clusters and quotas */
	STRINGS(
	"CREATE TABLE members ("
	"  id TEXT PRIMARY KEY, role TEXT NOT NULL, name TEXT NOT NULL, address TEXT NOT NULL,"
	"  version TEXT NOT NULL, is_lost BIGINT NOT NULL, is_draining BIGINT NOT NULL,"
	"  joined_at BIGINT NOT NULL, seen_at BIGINT NOT NULL, report TEXT NOT NULL)",
	"ALTER TABLE sandboxes ADD node_id TEXT",
	"ALTER TABLE sandboxes ADD parcel TEXT",
	"ALTER TABLE sandboxes ADD platform TEXT",
	"CREATE INDEX sandboxes_by_node ON sandboxes (node_id)",
	"CREATE INDEX sandboxes_by_variant ON sandboxes (template_digest)",
	"ALTER TABLE snapshots ADD platform TEXT",
	"ALTER TABLE builds ADD node_id TEXT",
	"CREATE TABLE secret_paces ("
	"  secret_id TEXT PRIMARY KEY REFERENCES secrets (id) ON DELETE CASCADE,"
	"  rate_requests BIGINT NOT NULL, rate_seconds BIGINT NOT NULL, full_at_ns BIGINT NOT NULL)",
	"CREATE TABLE quotas ("
	"  org_id TEXT PRIMARY KEY REFERENCES organisations (id), sandboxes BIGINT NOT NULL,"
	"  running BIGINT NOT NULL, vcpu BIGINT NOT NULL, memory_mib BIGINT NOT NULL)",
	"CREATE INDEX snapshots_by_label ON snapshots (org_id, label, id) WHERE label IS NOT NULL",
	"CREATE INDEX snapshots_counted ON snapshots (org_id) WHERE doomed = 0 AND tier = 'manual'"),

	/* 9: release 0.2.0. upgrade.c has the parts that SQL cannot express. */
	STRINGS(
	"ALTER TABLE sandboxes ADD reason_code TEXT",
	"ALTER TABLE sandboxes ADD reason TEXT",
	"ALTER TABLE sandboxes ADD ancestors TEXT NOT NULL DEFAULT '[]'",
	"ALTER TABLE sandboxes ADD kind TEXT NOT NULL DEFAULT 'user'",
	"UPDATE sandboxes SET kind = 'build' WHERE parent_id LIKE 'bld%'",
	"ALTER TABLE sandboxes ADD is_admin_only BIGINT NOT NULL DEFAULT 0",
	"UPDATE sandboxes SET is_admin_only = 1 WHERE template = 'shared build'",

	"ALTER TABLE builds ADD refused_hosts TEXT NOT NULL DEFAULT '[]'",
	"UPDATE builds SET state = 'cancelled'"
	"  WHERE state = 'failed' AND error = 'the build was cancelled'",
	"CREATE INDEX builds_by_org ON builds (org_id, id)",

	"ALTER TABLE audit RENAME COLUMN of_secret TO share",
	"ALTER TABLE audit_shares RENAME COLUMN of_secret TO share",
	"CREATE INDEX audit_by_sandbox ON audit (sandbox_id, id)",
	"ALTER TABLE audit ADD sandbox_name TEXT",
	"ALTER TABLE audit ADD last_at BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE audit ADD dropped BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE audit ADD summary_key TEXT",
	"CREATE INDEX audit_summaries ON audit (summary_key) WHERE summary_key IS NOT NULL",
	"UPDATE audit SET sandbox_name = (SELECT name FROM sandboxes WHERE id = audit.sandbox_id)"
	"  WHERE sandbox_id IN (SELECT id FROM sandboxes WHERE name IS NOT NULL)",

	/* It answers counts and searches without a look at the rows, which hold long commands. */
	"CREATE INDEX sessions_in_order ON sessions ("
	"  sandbox_id, id, kind, state, pid, port, revoked_at, token_expires_at)",
	"DROP INDEX sessions_by_sandbox",
	"CREATE TABLE expiry ("
	"  sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,"
	"  accessed_at BIGINT NOT NULL, commanded_at BIGINT NOT NULL, due_at BIGINT NOT NULL,"
	"  ends_at BIGINT NOT NULL DEFAULT 9223372036854775807, term_ms BIGINT NOT NULL DEFAULT 0,"
	"  ending TEXT NOT NULL DEFAULT 'delete', retention_ms BIGINT NOT NULL DEFAULT 0)",
	"INSERT INTO expiry SELECT sandbox_id, accessed_at, commanded_at, due_at,"
	"  coalesce(ends_at, 9223372036854775807), coalesce(term_ms, 0), coalesce(ending, 'delete'),"
	"  coalesce(retention_ms, 0) FROM activity LEFT JOIN leases USING (sandbox_id)",
	"DROP TABLE activity",
	"CREATE INDEX expiry_by_due ON expiry (due_at)",
	"ALTER TABLE ports ADD proxy_options TEXT NOT NULL DEFAULT '{}'",
	"INSERT INTO ports SELECT sandbox_id, 0, 'tcp', ports_are_public, 0, 0, 0, '{}' FROM leases",
	"CREATE TABLE build_drafts ("
	"  id TEXT PRIMARY KEY, key_id TEXT NOT NULL REFERENCES api_keys (id), template TEXT NOT NULL,"
	"  tags TEXT NOT NULL, vcpu BIGINT NOT NULL, memory_mib BIGINT NOT NULL,"
	"  disk_mib BIGINT NOT NULL, expires_at BIGINT NOT NULL)",
	"CREATE INDEX build_drafts_by_key ON build_drafts (key_id, id)",
	"CREATE TABLE build_uploads ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL REFERENCES organisations (id), node_id TEXT,"
	"  key_id TEXT NOT NULL REFERENCES api_keys (id), owner TEXT NOT NULL, name TEXT NOT NULL,"
	"  token_digest TEXT NOT NULL UNIQUE, disk_bytes BIGINT NOT NULL,"
	"  memory_bytes BIGINT NOT NULL, expires_at BIGINT NOT NULL)",
	"CREATE INDEX build_uploads_by_name ON build_uploads (owner, name)",
	"CREATE TABLE watchers ("
	"  id TEXT PRIMARY KEY, sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
	"  path TEXT NOT NULL, user_name TEXT NOT NULL, is_recursive BIGINT NOT NULL,"
	"  shows_entries BIGINT NOT NULL, expires_at BIGINT NOT NULL)",
	"CREATE INDEX watchers_by_sandbox ON watchers (sandbox_id)"),

	/* 10: images that share blocks with their base */
	STRINGS(
	"ALTER TABLE images ADD base TEXT",
	"ALTER TABLE images ADD own_bytes BIGINT NOT NULL DEFAULT 0",
	"UPDATE images SET own_bytes = size_bytes",
	"CREATE INDEX images_by_base ON images (base)"),

	/* 11: minted credentials, and requests that wait for a person */
	STRINGS(
	"ALTER TABLE secrets ADD kind TEXT NOT NULL DEFAULT 'plain'",
	"CREATE TABLE refresh_tokens ("
	"  secret_id TEXT PRIMARY KEY REFERENCES secrets (id) ON DELETE CASCADE, sealed TEXT NOT NULL)",
	"CREATE TABLE approvals ("
	"  id TEXT PRIMARY KEY, sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
	"  sandbox_name TEXT, host TEXT NOT NULL, port BIGINT NOT NULL, method TEXT, path TEXT,"
	"  state TEXT NOT NULL, created_at BIGINT NOT NULL, expires_at BIGINT NOT NULL)",
	"CREATE INDEX approvals_by_sandbox ON approvals (sandbox_id)"),

	/* 12: volumes */
	STRINGS(
	"CREATE TABLE volumes ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL REFERENCES organisations (id),"
	"  name TEXT NOT NULL, project TEXT, user_name TEXT, size_mib BIGINT NOT NULL,"
	"  used_bytes BIGINT NOT NULL, is_shared BIGINT NOT NULL, node_id TEXT,"
	"  is_doomed BIGINT NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL)",
	"CREATE INDEX volumes_by_name ON volumes (org_id, name)",
	"CREATE INDEX volumes_doomed ON volumes (id) WHERE is_doomed = 1",
	"ALTER TABLE sandboxes ADD volume_mounts TEXT NOT NULL DEFAULT '[]'",
	"ALTER TABLE quotas ADD volumes BIGINT NOT NULL DEFAULT -1",
	"ALTER TABLE quotas ADD volume_mib BIGINT NOT NULL DEFAULT -1"),

	/* 13: a sandbox's own working folder */
	STRINGS(
	"ALTER TABLE sandboxes ADD workdir TEXT",
	"ALTER TABLE snapshots ADD workdir TEXT"),

	/* 14: histories, events, webhooks and recordings */
	STRINGS(
	"CREATE TABLE histories ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL, project TEXT, user_name TEXT, name TEXT,"
	"  last_step BIGINT NOT NULL DEFAULT 0, trimmed_at_step BIGINT NOT NULL DEFAULT 0,"
	"  output_size BIGINT NOT NULL DEFAULT 0, created_at BIGINT NOT NULL,"
	"  deleted_at BIGINT NOT NULL DEFAULT 0)",
	"CREATE INDEX histories_by_org ON histories (org_id, id)",
	"INSERT INTO histories (id, org_id, project, user_name, name, created_at)"
	"  SELECT id, org_id, project, user_name, name, created_at FROM sandboxes WHERE kind = 'user'",
	"CREATE TABLE steps ("
	"  sandbox_id TEXT NOT NULL REFERENCES histories (id) ON DELETE CASCADE, step BIGINT NOT NULL,"
	"  kind TEXT NOT NULL, outcome TEXT NOT NULL, key_id TEXT, snapshot_id TEXT, failure TEXT,"
	"  created_at BIGINT NOT NULL, ended_at BIGINT NOT NULL, process_id TEXT,"
	"  exit_code BIGINT NOT NULL, last_chunk BIGINT NOT NULL, output_bytes BIGINT NOT NULL,"
	"  details TEXT NOT NULL, PRIMARY KEY (sandbox_id, step))",
	"CREATE INDEX steps_open ON steps (sandbox_id) WHERE ended_at = 0",
	"CREATE TABLE step_output ("
	"  sandbox_id TEXT NOT NULL REFERENCES histories (id) ON DELETE CASCADE, step BIGINT NOT NULL,"
	"  part BIGINT NOT NULL, first_byte BIGINT NOT NULL, end_byte BIGINT NOT NULL,"
	"  size BIGINT NOT NULL, pieces TEXT NOT NULL, PRIMARY KEY (sandbox_id, step, part))",
	"ALTER TABLE operations ADD key_id TEXT",
	"ALTER TABLE audit ADD step BIGINT NOT NULL DEFAULT 0",

	"CREATE TABLE events ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL, project TEXT, user_name TEXT,"
	"  place BIGINT NOT NULL, type TEXT NOT NULL, sandbox_id TEXT NOT NULL, sandbox_name TEXT,"
	"  key_id TEXT, step BIGINT NOT NULL, data TEXT NOT NULL, created_at BIGINT NOT NULL)",
	"CREATE INDEX events_in_order ON events (org_id, place)",
	"CREATE INDEX events_unplaced ON events (id) WHERE place = 0",
	"CREATE TABLE event_placings (id BIGINT PRIMARY KEY, placings BIGINT NOT NULL)",
	"CREATE TABLE webhooks ("
	"  id TEXT PRIMARY KEY, org_id TEXT NOT NULL REFERENCES organisations (id), project TEXT,"
	"  user_name TEXT, key_id TEXT NOT NULL REFERENCES api_keys (id), target TEXT NOT NULL,"
	"  types TEXT NOT NULL, place BIGINT NOT NULL, why_disabled TEXT, claimed_by TEXT,"
	"  claimed_until BIGINT NOT NULL DEFAULT 0, created_at BIGINT NOT NULL)",
	"CREATE INDEX webhooks_by_org ON webhooks (org_id, id)",
	"CREATE TABLE deliveries ("
	"  event_id TEXT NOT NULL, webhook_id TEXT NOT NULL REFERENCES webhooks (id) ON DELETE CASCADE,"
	"  type TEXT NOT NULL, body TEXT, state TEXT NOT NULL, attempts BIGINT NOT NULL, failure TEXT,"
	"  next_at BIGINT NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL,"
	"  PRIMARY KEY (event_id, webhook_id))",
	"CREATE INDEX deliveries_by_webhook ON deliveries (webhook_id, state, next_at)",

	"ALTER TABLE sandboxes ADD record_mib BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE sandboxes ADD replay TEXT NOT NULL DEFAULT '{}'",
	"ALTER TABLE snapshots ADD is_local BIGINT NOT NULL DEFAULT 0"),

	/* 15: large clusters */
	STRINGS(
	"DROP TABLE event_placings",
	"ALTER TABLE quotas ADD used_sandboxes BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE quotas ADD used_running BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE quotas ADD used_vcpu BIGINT NOT NULL DEFAULT 0",
	"ALTER TABLE quotas ADD used_memory_mib BIGINT NOT NULL DEFAULT 0",
	"UPDATE quotas SET used_sandboxes ="
	"  (SELECT count(*) FROM sandboxes WHERE org_id = quotas.org_id),"
	"  (used_running, used_vcpu, used_memory_mib) ="
	"  (SELECT count(*), coalesce(sum(vcpu), 0), coalesce(sum(memory_mib), 0) FROM sandboxes"
	"  WHERE org_id = quotas.org_id AND state NOT IN ('suspended', 'stopped', 'failed'))",
	"ALTER TABLE members ADD is_cordoned BIGINT NOT NULL DEFAULT 0",
	"CREATE INDEX members_by_role ON members (role)",
	"ALTER TABLE sandboxes ADD last_parcel TEXT"),
};
// clang-format on

/* The database's own collation may be a language's, in which ids sort differently. */
static int apply(struct db *db, const char *statement, struct error *err)
{
	scoped(buffer) sql = { 0 };
	struct bytes rest = bytes_of_text(statement), head;
	while (bytes_split_at(&rest, " TEXT", &head)) {
		buffer_add(&sql, head);
		buffer_printf(&sql, " TEXT%s", db->bytewise_collation);
	}
	buffer_add(&sql, rest);
	return db_execute(db, buffer_text(&sql), NULL, err);
}

/* Another process may be migrating, for longer than a transaction waits for its turn. */
static int begin_patiently(struct transaction *transaction, struct db *db, struct error *err)
{
	int64_t deadline = deadline_in(MINUTES(30));
	while (transaction_begin(transaction, db, DURABLE, SCHEMA_LOCK, err) < 0)
		if (err->cause != &db_lock_timeout || now_ms() >= deadline)
			return -1;
	return 0;
}

/* Members of release 0.1.0 cannot read sealed columns, and would write them in the clear. */
static int check_old_members_have_left(struct db *db, struct error *err)
{
	scoped(strings) names = { 0 };
	if (db_texts(db, "SELECT name FROM members WHERE is_lost = 0 AND seen_at > $1 LIMIT 1",
		     PARAMS(INT(wall_ms() - MEMBER_SILENT_AFTER)), &names, err) < 0)
		return -1;
	if (!names.count)
		return 0;
	return error_set(err, ERR_UNAVAILABLE,
			 "%s still runs release 0.1.0; stop every API server and node of that "
			 "release, which leaves their sandboxes running",
			 names.items[0]);
}

static int take_step(struct db *db, size_t number, struct error *err)
{
	for (const char *const *sql = migrations[number - 1]; *sql; sql++)
		if (apply(db, *sql, err) < 0)
			return -1;
	if (number == LAST_UNSEALED_SCHEMA + 1 && upgrade_move_lease_notes(db, err) < 0)
		return -1;
	return db_execute(db, "INSERT INTO migrations VALUES ($1)", PARAMS(INT(number)), err);
}

int db_migrate_to(struct db *db, size_t last_step, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	int64_t version;
	if (begin_patiently(&transaction, db, err) < 0 ||
	    db_execute(db, "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)",
		       NULL, err) < 0 ||
	    db_number(db, "SELECT max(version) FROM migrations", NULL, &version, err) < 0)
		return -1;
	if (version < 0 || version > (int64_t)COUNT(migrations))
		return error_set(err, ERR_PRECONDITION,
				 "the database has schema %" PRId64
				 ", from a newer release; this one knows up to %zu",
				 version, COUNT(migrations));
	if (version == LAST_UNSEALED_SCHEMA && check_old_members_have_left(db, err) < 0)
		return -1;
	if (version < (int64_t)COUNT(migrations) && db_extend_timeouts(db, err) < 0)
		return -1;
	for (size_t number = (size_t)version + 1; number <= last_step; number++)
		if (take_step(db, number, err) < 0)
			return error_wrap(err, "migration %zu", number);
	return transaction_commit(&transaction, err);
}

int db_migrate(struct db *db, struct error *err)
{
	return db_migrate_to(db, COUNT(migrations), err);
}
