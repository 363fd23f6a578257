/* The database's schema, as the steps that lead to it. */
#pragma once

#include "store/sql/db.h"

/* Brings the schema up to date. A database from a newer release is refused. */
int db_migrate(struct db *db, struct error *err);
/* Stops at the schema of an earlier release, from which an upgrade can then be tried. */
int db_migrate_to(struct db *db, size_t last_step, struct error *err);

#define SCHEMA_LOCK                                                                   \
	"schema" /* for work on the whole database, before a server has started on it \
		  */
