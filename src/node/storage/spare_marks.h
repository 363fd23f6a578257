/* Tells spares from sandboxes, also after a crash. An empty file in SPARES marks a machine from
 * before its folder is made until it is handed over, or its folder has gone. */
#pragma once

#include "base/error.h"

#define SPARES "spares"

int spare_mark(const char *machine_id, struct error *err); /* on disk when it returns */
bool spare_is_marked(const char *machine_id);

/* A crash may undo this, so a sandbox's record counts for more than a mark. */
void spare_unmark(const char *machine_id);
