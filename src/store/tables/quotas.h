/* What an organisation may have, and what it has. */
#pragma once

#include "base/id.h"
#include "base/lookup.h"
#include "store/sql/table.h"

/* All but `sandboxes` count only the sandboxes that are in memory, or on their way there. */
struct amounts {
	int64_t sandboxes, running, vcpu, memory_mib;
};

#define NO_LIMIT (-1)
struct quota {
	char org_id[ID_SIZE];
	struct amounts most;
};

int quota_put(struct db *db, const struct quota *quota, struct error *err);

/* An organisation whose quota is absent gets one without limits. */
enum lookup quota_find(struct db *db, const char *org_id, struct quota *quota, struct error *err);
int quota_measure(struct db *db, const char *org_id, struct amounts *used, struct error *err);
