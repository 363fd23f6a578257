/* Reads the records of a pax extended header (POSIX.1-2017, pax, "pax Extended Header"). */
#pragma once

#include "archive/tar.h"

/* Overrides what the entry has from its plain header. Unknown keys are skipped. */
int tar_apply_pax(struct bytes records, struct tar_entry *entry, struct error *err);
