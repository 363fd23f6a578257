/* Bases: the memory of a booted template, as the file that a machine's memory is compared with
 * when it goes to the bucket. Each folder links to its base. The folder BASES holds one more link
 * to each, by which a download finds it. */
#pragma once

#include "node/remote/transfers.h"

#define BASES "bases"

/* Finds the base that the folder links to, or links it to its template's. False if there is none.
 */
bool base_choose(const struct machine_files *files, struct id *name);

/* Links `folder` to the base, which is downloaded unless it is here. */
int base_get(struct transfers *transfers, const char *name, const char *folder, struct error *err);

void base_forget(const char *name);       /* the next get downloads it again */
int bases_drop_unused(struct error *err); /* those that no folder links to; blocks */
