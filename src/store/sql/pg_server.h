/* Whether PostgreSQL is there. One fiber makes every connection, so that callers need not wait for
 * a lookup that hangs. Once it fails the server is away, and it tries until the server is back. */
#pragma once

#include "base/fiber.h"
#include "store/sql/pg_link.h"

struct pg_server {
	struct pg_target target;
	struct pg_pulse pulse;
	bool is_dialling, is_away;
	int64_t dial_began_at, dial_took_ms;
	int64_t outage_at;     /* when it last went away */
	struct error failure;  /* of the last dial */
	uint64_t refusals;     /* for want of room */
	struct pg_link *fresh; /* for one of those who wait */
	size_t waiting;
	struct waitq dialled;
};

void pg_server_init(struct pg_server *server, struct pg_target target);   /* takes the target */
int pg_server_present(const struct pg_server *server, struct error *err); /* as far as is known */
struct pg_link *pg_server_connect(struct pg_server *server, struct error *err);
