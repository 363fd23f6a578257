/* The PostgreSQL engine. It keeps nothing in a session, so it works behind a pooler in transaction
 * mode. Outside a transaction, one statement may also write; it then takes no lock but its rows'.
 * If that fails as ERR_UNAVAILABLE, it may still take effect. A parameter that is not UTF-8 is
 * ERR_INVALID. */
#pragma once

#include "store/sql/db.h"

/* The engine connects when it is first used, and again whenever it has to. */
struct db *postgres_open(const char *url, struct error *err);
