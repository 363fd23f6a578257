/* The few connections on which statements run outside any transaction. */
#pragma once

#include "store/sql/pg_server.h"

#define PG_POOL_SIZE 4

struct pg_pool {
	struct pg_server *server;
	struct semaphore slots;
	struct pg_idle_link {
		struct pg_link *link;
		int64_t since;
	} idle[PG_POOL_SIZE]; /* the longest idle first */
	size_t idle_count, busy_count;
	struct waitq returned;
	int64_t server_full_until; /* the server has had no room for one more */
	bool is_trimming;
};

void pg_pool_init(struct pg_pool *pool, struct pg_server *server);
int pg_pool_run(struct pg_pool *pool, const struct pg_request *request, struct error *err);
