/* The warm pools that an operator has asked for. */
#pragma once

#include "store/tables/templates/templates.h"

/* A pool follows its template's tag, or stays with one digest. */
struct warm_pool {
	char id[ID_SIZE], template_id[ID_SIZE], template_name[256], tag[129],
		hex_prefix[DIGEST_SIZE];
	struct resources size;
	int64_t target, is_enabled;
};

int warm_pool_put(struct db *db, const struct warm_pool *pool, struct error *err);
int warm_pool_list(struct db *db, struct records *pools, struct error *err);
int warm_pool_remove(struct db *db, const char *id, struct error *err);
