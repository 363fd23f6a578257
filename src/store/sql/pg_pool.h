/* A process's few connections, which its transactions and lone statements share. */
#pragma once

#include "store/sql/pg_server.h"

#define PG_POOL_SIZE 6

struct pg_pool {
	struct pg_server *server;
	struct semaphore slots; /* of lone statements */
	struct pg_idle_link {
		struct pg_link *link;
		int64_t since;
	} idle[PG_POOL_SIZE]; /* the longest idle first */
	size_t idle_count, busy_count, connecting_count;
	struct waitq returned;
	int64_t server_full_until; /* the server has had no room for one more */
	bool is_trimming;
};

void pg_pool_init(struct pg_pool *pool, struct pg_server *server);

struct pg_link *pg_pool_borrow(struct pg_pool *pool, struct error *err);
void pg_pool_give_back(struct pg_pool *pool, struct pg_link *link);

/* For a statement outside any transaction. */
int pg_pool_run(struct pg_pool *pool, const struct pg_request *request, struct error *err);
