/* The ports of a sandbox that somebody has opened or closed, and what holds for all the others. */
#pragma once

#include "base/id.h"
#include "store/sql/table.h"

enum port_protocol { PROTOCOL_TCP, PROTOCOL_HTTP, PROTOCOL_CDP };
extern const char *const port_protocol_names[];

struct exposure {
	char sandbox_id[ID_SIZE];
	int64_t port;
	enum port_protocol protocol;
	int64_t is_public, is_closed;
	int64_t created_at, updated_at;
};

/* What holds for the ports that have no record. It is stored as the record of port 0. */
struct port_defaults {
	int64_t is_public;
	json_t *proxy_options; /* an object, for the API that has set it */
};

void port_defaults_clear(struct port_defaults *defaults);
int port_defaults_put(struct db *db, const char *sandbox_id, const struct port_defaults *defaults,
		      struct error *err);
/* A sandbox that has none gets private ports and no options. */
int port_defaults_find(struct db *db, const char *sandbox_id, struct port_defaults *defaults,
		       struct error *err);

int exposure_put(struct db *db, const struct exposure *exposure, struct error *err);
int exposure_list(struct db *db, const char *sandbox_id, struct records *exposures,
		  struct error *err);

/* A port that has no record is public if the defaults say so, and its `created_at` is 0. */
int exposure_find(struct db *db, const char *sandbox_id, int64_t port, struct exposure *exposure,
		  struct error *err);

/* Inside a transaction: stores it with the present time, and the time at which it was first set. */
int exposure_record(struct db *db, struct exposure *exposure, struct error *err);
