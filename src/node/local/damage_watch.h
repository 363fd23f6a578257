/* Finds the sandboxes whose disk has lost a block, where their VMM does not say so itself. */
#pragma once

#include "node/local/table.h"

int damage_watch_start(struct sandbox_table *table, struct error *err);
