#include "control/accounts/quotas.h"

#include <inttypes.h>

int quotas_get(struct quotas *quotas, const char *org, struct quota *quota, struct amounts *used,
	       struct error *err)
{
	struct organisation found = { 0 };
	if (organisation_find(quotas->db, org, &found, err) < 0 ||
	    quota_find(quotas->db, found.id, quota, err) < 0)
		return -1;
	return quota_measure(quotas->db, found.id, used, err);
}

int quotas_set(struct quotas *quotas, const char *org, const struct amounts *most,
	       struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct organisation found = { 0 };
	struct quota quota = { .most = *most };
	if (transaction_begin(&transaction, quotas->db, DURABLE, err) < 0 ||
	    organisation_find(quotas->db, org, &found, err) < 0)
		return -1;
	text_copy(quota.org_id, found.id);
	if (quota_put(quotas->db, &quota, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static int check_one(const char *name, int64_t used, int64_t most, struct error *err)
{
	if (most == NO_LIMIT || used <= most)
		return 0;
	error_set(err, ERR_RATE_LIMITED,
		  "this would exceed the organisation's quota: %s is %" PRId64, name, most);
	error_add_detail(err, "quota", "%s", name);
	return -1;
}

static int check(struct db *db, const char *org_id, bool is_new, const struct amounts *more,
		 struct error *err)
{
	struct quota quota;
	struct amounts used;
	int found = quota_find(db, org_id, &quota, err);
	if (found <= 0)
		return found;
	if (quota_measure(db, org_id, &used, err) < 0 ||
	    (is_new && check_one("max_sandboxes", used.sandboxes, quota.most.sandboxes, err) < 0) ||
	    check_one("max_running", used.running + more->running, quota.most.running, err) < 0 ||
	    check_one("max_vcpu", used.vcpu + more->vcpu, quota.most.vcpu, err) < 0)
		return -1;
	return check_one("max_memory_mib", used.memory_mib + more->memory_mib,
			 quota.most.memory_mib, err);
}

int quotas_check(struct db *db, const char *org_id, bool is_new, struct error *err)
{
	return check(db, org_id, is_new, &(struct amounts){ 0 }, err);
}

int quotas_check_ahead(struct db *db, const struct sandbox *at_rest, struct error *err)
{
	const struct resources *size = &at_rest->resolved;
	return check(db, at_rest->org_id, false,
		     &(struct amounts){ 0, 1, size->vcpu, size->memory_mib }, err);
}
