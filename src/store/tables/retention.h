/* How long records are kept. */
#pragma once

#include "store/sql/db.h"

/* Removes those that are too old. The caller must have no transaction open. */
int retention_purge(struct db *db, int64_t now, int64_t history_kept_ms, struct error *err);
