/* The parts of the upgrade from release 0.1.0 that SQL cannot express. */
#pragma once

#include "store/sql/db.h"

/* Inside the migration's transaction, while nothing is sealed yet: moves the notes of the table
 * `leases` into the ports' defaults and the network policies, and drops that table. */
int upgrade_move_lease_notes(struct db *db, struct error *err);
/* Seals what that release stored in the clear. Call it only with a key that has been checked. */
int upgrade_seal_columns(struct db *db, struct error *err);
