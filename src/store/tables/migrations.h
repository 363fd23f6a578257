/* The database's schema, as the steps that lead to it. */
#pragma once

#include "store/sql/db.h"

/* Brings the schema up to date. A database from a newer release is refused. */
int db_migrate(struct db *db, struct error *err);
