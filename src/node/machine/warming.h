/* Runs trifles in a machine that nobody owns yet, so that a first command finds its way paved. */
#pragma once

#include "node/machine/machine.h"

/* Before its snapshot: the files that it reads end up in the memory that all its clones share. */
int warm_template(struct machine *machine, struct error *err);

/* What a first command and a hand-over touch gets paged in and, if emulated, translated. */
int warm_spare(struct machine *machine, struct error *err);
