#include "control/accounts/quotas.h"

#include <inttypes.h>

int quotas_get(struct quotas *quotas, const char *org, struct quota *quota, struct amounts *used,
	       struct error *err)
{
	struct organisation found = { 0 };
	if (organisation_find(quotas->db, org, &found, err) < 0)
		return -1;
	enum lookup stored = quota_find(quotas->db, found.id, quota, err);
	if (stored == LOOKUP_FAILED)
		return -1;
	*used = quota->used;
	if (stored == LOOKUP_ABSENT && quota_measure(quotas->db, found.id, used, err) < 0)
		return -1;
	return quota_measure_volumes(quotas->db, found.id, used, err);
}

int quotas_set(struct quotas *quotas, const char *org, const struct amounts *most,
	       struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct organisation found = { 0 };
	struct quota quota = { .most = *most };
	if (organisation_find(quotas->db, org, &found, err) < 0)
		return -1;
	if (transaction_begin(&transaction, quotas->db, DURABLE, quota_lock_name(found.id).text,
			      err) < 0)
		return -1;
	text_copy(quota.org_id, found.id);
	if (quota_measure(quotas->db, found.id, &quota.used, err) < 0)
		return -1;
	if (quota_put(quotas->db, &quota, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

const struct error_cause quota_is_used_up = { "other sandboxes hold the quota" };

/* `used` includes `own`, which is what the sandbox in question takes. */
struct limit {
	const char *name;
	int64_t most, used, own;
};

static int refuse_size(const struct limit *limit, struct error *err)
{
	error_set(err, ERR_RATE_LIMITED,
		  "this sandbox alone would exceed the organisation's quota: %s is %" PRId64,
		  limit->name, limit->most);
	error_add_detail(err, "quota", "%s", limit->name);
	return -1;
}

static int refuse_for_now(const struct limit *limit, struct error *err)
{
	error_set(err, ERR_RATE_LIMITED,
		  "the organisation has the " MAXIMUM_CONCURRENT
		  " sandboxes that its quota allows: %s is %" PRId64,
		  limit->name, limit->most);
	error_add_detail(err, "quota", "%s", limit->name);
	err->cause = &quota_is_used_up;
	return -1;
}

static int check(struct db *db, const struct sandbox *sandbox, bool is_new,
		 const struct amounts *more, struct error *err)
{
	struct quota quota;
	int found = quota_find(db, sandbox->org_id, &quota, err);
	if (found <= 0)
		return found;

	const struct amounts used = quota.used;
	const struct amounts *most = &quota.most;
	const struct resources *size = &sandbox->resolved;
	const struct limit limits[] = {
		{ "max_sandboxes", is_new ? most->sandboxes : NO_LIMIT, used.sandboxes, 1 },
		{ "max_running", most->running, used.running + more->running, 1 },
		{ "max_vcpu", most->vcpu, used.vcpu + more->vcpu, size->vcpu },
		{ "max_memory_mib", most->memory_mib, used.memory_mib + more->memory_mib,
		  size->memory_mib },
	};
	FOREACH(limit, limits)
		if (limit->most != NO_LIMIT && limit->own > limit->most)
			return refuse_size(limit, err);
	FOREACH(limit, limits)
		if (limit->most != NO_LIMIT && limit->used > limit->most)
			return refuse_for_now(limit, err);
	return 0;
}

int quotas_check(struct db *db, const struct sandbox *sandbox, bool is_new, struct error *err)
{
	if (sandbox->ignores_quota)
		return 0;
	return check(db, sandbox, is_new, &(struct amounts){ 0 }, err);
}

int quotas_check_ahead(struct db *db, const struct sandbox *at_rest, struct error *err)
{
	const struct resources *size = &at_rest->resolved;
	return check(db, at_rest, false, &(struct amounts){ 0, 1, size->vcpu, size->memory_mib },
		     err);
}
