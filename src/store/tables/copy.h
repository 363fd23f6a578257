/* Copies one machine's database into a cluster's. */
#pragma once

#include "store/sql/db.h"

/* Copies every row. Both have the same schema, nobody writes to the first, and the caller holds a
 * transaction on the second. A target that has an organisation already is ERR_CONFLICT. */
int db_copy(struct db *from_sqlite, struct db *to_postgres, struct error *err);
