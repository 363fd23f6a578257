/* Tracks whether PostgreSQL is up. One fiber makes every connection, so that callers need not wait
 * for a lookup that hangs. When a dial fails the server counts as down, and that fiber keeps
 * dialling until it is back. */
#pragma once

#include "base/fiber.h"
#include "store/sql/pg_link.h"

struct pg_server {
	struct pg_target target;
	struct pg_liveness liveness;
	bool is_dialling, is_down;
	int64_t dial_began_at, dial_took_ms;
	int64_t outage_at;        /* when the server last went down */
	struct error failure;     /* of the last dial */
	uint64_t refusals;        /* by a server that was full */
	struct pg_link *new_link; /* for one of the waiting fibers */
	size_t waiting;
	struct waitq dialled;
};

void pg_server_init(struct pg_server *server, struct pg_target target);    /* takes the target */
int pg_server_check_up(const struct pg_server *server, struct error *err); /* as far as is known */
struct pg_link *pg_server_connect(struct pg_server *server, struct error *err);
