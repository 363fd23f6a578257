/* Finds the sandboxes whose disk or memory has lost a block, where their VMM would not tell. */
#pragma once

#include "node/local/table.h"

int damage_watch_start(struct sandbox_table *table, struct error *err);
