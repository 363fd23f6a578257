/* Runs small commands in a machine that nobody owns yet, so that its first real one starts fast. */
#pragma once

#include "node/machine/machine.h"

/* For a template, before it is saved: the files that the commands read end up in the memory that
 * all of its clones share. */
int warm_template(struct machine *machine, struct error *err);

/* For a spare: the code that a hand-over and a first command run gets paged in and, if the guest
 * is emulated, translated. */
int warm_spare(struct machine *machine, struct error *err);
