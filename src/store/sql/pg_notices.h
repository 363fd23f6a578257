/* Notices between processes, by NOTIFY and LISTEN. */
#pragma once

#include "store/sql/pg_pool.h"
#include "store/sql/postgres.h"

struct pg_outbox {
	struct pg_pool *pool;
	struct pg_notice *queue;
	bool is_sending, is_held;
	struct waitq released;
};

void pg_outbox_add(struct pg_outbox *outbox, const char *channel, const char *text);
void pg_outbox_hold(struct pg_outbox *outbox, bool is_held); /* sends nothing meanwhile */

int pg_listen(struct pg_server *server, const char *const *channels, notice_reader *reader,
	      void *context, struct error *err);
