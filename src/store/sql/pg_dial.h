/* Makes a connection to a PostgreSQL server that we can use. No error quotes the URL. */
#pragma once

#include "store/sql/libpq.h"
#include "store/sql/pg_target.h"

/* A server that is there but has no room for another connection sets `err->errnum` to EUSERS. */
PGconn *pg_dial(const struct pg_target *target, struct error *err);

/* Puts libpq's message, which may have several lines, on one. */
int pg_unavailable(const char *message, struct error *err);
