/* Makes a connection to a PostgreSQL server that we can use. No error quotes the URL. */
#pragma once

#include "store/sql/libpq.h"
#include "store/sql/pg_target.h"

/* The cause of a failed dial when the server is up, but has no room for another connection. */
extern const struct error_cause pg_server_full;

PGconn *pg_dial(const struct pg_target *target, struct error *err);

/* Makes an ERR_UNAVAILABLE of the first line of libpq's message. */
int pg_unavailable(const char *message, struct error *err);
