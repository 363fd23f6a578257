/* The SQLite engine, which serves one machine. */
#pragma once

#include "store/sql/db.h"

/* Creates the file if it is absent. The database stays open until the process ends. */
struct db *sqlite_open(const char *path, struct error *err);

uint64_t sqlite_heap_bytes(void);
