#include "base/log.h"
#include "control/audit.h"
#include "control/authority.h"
#include "control/cluster.h"
#include "control/garbage.h"
#include "control/policies.h"
#include "control/private.h"
#include "control/tenants.h"
#include "store/retention.h"
#include "store/sealing.h"

static void keep_house(void *arg)
{
	struct control *control = arg;
	do {
		struct error err;
		if (!control_is(control, ROLE_NODE) &&
		    retention_purge(control->db, wall_ms(), &err) < 0)
			log_warning("purge old records: %s", err.text);
		tenants_tidy(control);
	} while (fiber_sleep(MINUTES(10)));
}

static void on_change(void *control, const char *sandbox_id)
{
	runner_kick(control, sandbox_id);
}

struct control *control_open(struct db *db, struct node *node,
			     const struct control_options *options, struct error *err)
{
	static struct control control;
	control = (struct control){ .db = db,
				    .node = node,
				    .started_at = wall_ms(),
				    .checked_snapshots = json_object(),
				    .options = *options };
	static struct cluster cluster;
	if (options->membership) {
		cluster = (struct cluster){ options->membership, &options->membership->self,
					    options->membership->depot };
		control.cluster = &cluster;
	}
	if (policies_check_options(options, err) < 0)
		return NULL;
	control.authority = authority_open(db, &options->master_key, err);
	/* Opening the authority has proved the master key. */
	if (!control.authority)
		return NULL;
	db->sealing_key = control.options.master_key.bytes;
	if (sealing_migrate(db, err) < 0)
		return NULL;
	control.audit = audit_log_open(&control, err);
	if (!control.audit)
		return NULL;
	if (fiber_spawn(keep_house, &control, err) < 0 || upkeep_start(&control, err) < 0 ||
	    garbage_start(&control, err) < 0)
		return NULL;
	control.as_owner = (struct node_owner){
		.context = &control,
		.root_certificate = authority_root(control.authority),
		.on_change = on_change,
		.policy = tenant_policy,
		.certify = tenant_certify,
		.lend_secret = tenant_lend_secret,
		.confirm_secret = tenant_confirm_secret,
		.report = tenant_report,
	};
	node->ops->attach(node, &control.as_owner);
	return membership_begin(&control, err) < 0 || runners_kick(&control, SHARE_ACTIVE, err) < 0
		       ? NULL
		       : &control;
}

void control_stop(struct control *control)
{
	control->stopping = true;
	audit_log_flush(control->audit);
}

void control_describe_node(struct control *control, struct node_info *info)
{
	control->node->ops->describe(control->node, info);
	if (control->cluster)
		info->id = control_member_id(control);
}

int control_check_disk(struct control *control, struct error *err)
{
	struct node_info node;
	control_describe_node(control, &node);
	return node.disk_is_low
		       ? error_set(err, ERR_CAPACITY, "the host's free disk is below its reserve")
		       : 0;
}

bool control_has_database(struct control *control)
{
	return db_execute(control->db, "SELECT 1", NULL, &(struct error){ 0 }) == 0;
}

struct db *control_db(const struct control *control)
{
	return control->db;
}

struct policy *control_join_policy(const struct control *control, json_t *policy, struct error *err)
{
	return policies_join(&control->options, policy, err);
}

const char *control_domain(const struct control *control)
{
	return control->options.domain;
}

const struct digest *control_metrics_token(const struct control *control)
{
	return &control->options.metrics_token;
}

SSL_CTX *control_open_own_tls(struct control *control, const char *domain, struct error *err)
{
	control->own_certificate =
		authority_open_for_server(control->db, &control->options.master_key, domain, err);
	return control->own_certificate ? authority_tls_context(control->own_certificate) : NULL;
}

const char *control_own_certificate(const struct control *control)
{
	return control->own_certificate ? authority_root(control->own_certificate) : NULL;
}

int scope_settle(const struct caller *caller, struct scope *wish, struct error *err)
{
	if (!wish->project[0])
		text_copy(wish->project, caller->scope.project);
	if (!wish->user[0])
		text_copy(wish->user, caller->scope.user);
	if (!scope_contains(&caller->scope, wish))
		return error_set(err, ERR_FORBIDDEN,
				 "that project or user is outside this API key's scope");
	return 0;
}

const char *error_code(enum error_kind kind)
{
	static const char *const codes[ERR_KIND_COUNT] = {
		[ERR_INTERNAL] = "internal",
		[ERR_INVALID] = "invalid_request",
		[ERR_WRONG_SHAPE] = "invalid_request",
		[ERR_WRONG_MEDIA] = "invalid_request",
		[ERR_WRONG_METHOD] = "invalid_request",
		[ERR_TOO_LARGE] = "invalid_request",
		[ERR_STALLED] = "invalid_request",
		[ERR_UNAUTHORIZED] = "unauthorized",
		[ERR_FORBIDDEN] = "forbidden",
		[ERR_NOT_FOUND] = "not_found",
		[ERR_CONFLICT] = "conflict",
		[ERR_BUSY] = "conflict",
		[ERR_KEY_REUSED] = "idempotency_conflict",
		[ERR_PRECONDITION] = "failed_precondition",
		[ERR_RATE_LIMITED] = "rate_limited",
		[ERR_CAPACITY] = "capacity_unavailable",
		[ERR_UNAVAILABLE] = "service_unavailable",
		[ERR_TIMEOUT] = "service_unavailable",
		[ERR_UPSTREAM] = "upstream_error",
		[ERR_OUT_OF_RANGE] = "invalid_request",
	};
	return codes[kind];
}

enum error_kind operation_failure_kind(const struct operation *operation, enum error_kind otherwise)
{
	static const enum error_kind passing[] = { ERR_CAPACITY, ERR_UNAVAILABLE,
						   ERR_RATE_LIMITED };
	FOREACH(kind, passing)
		if (text_equal(operation->error_code, error_code(*kind)))
			return *kind;
	return otherwise;
}
