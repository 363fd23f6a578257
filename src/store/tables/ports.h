/* The ports of a sandbox that somebody has opened or closed. */
#pragma once

#include "base/id.h"
#include "store/sql/table.h"

#define INTERPRETER_PORT 49999 /* of E2B's code interpreter */

enum port_protocol { PROTOCOL_TCP, PROTOCOL_HTTP, PROTOCOL_CDP };
extern const char *const port_protocol_names[];

struct exposure {
	char sandbox_id[ID_SIZE];
	int64_t port;
	enum port_protocol protocol;
	int64_t is_public, is_closed;
	int64_t created_at, updated_at;
};

int exposure_put(struct db *db, const struct exposure *exposure, struct error *err);
int exposure_list(struct db *db, const char *sandbox_id, struct records *exposures,
		  struct error *err);

/* A port that has no record is private unless a lease says otherwise, and its `created_at` is 0. */
int exposure_find(struct db *db, const char *sandbox_id, int64_t port, struct exposure *exposure,
		  struct error *err);

/* Inside a transaction: stores it with the present time, and the time at which it was first set. */
int exposure_record(struct db *db, struct exposure *exposure, struct error *err);
