/* What a guest adds to its root when it boots. Another stage's files are read through a guest, but
 * a copy of a stage that began with `scratch` must hold only what its steps have put there. */
#pragma once

#include "build/sources/bundle.h"

/* `root` is all of a stage. One that has a shell is a system that needs such files, and is left
 * as it is. */
void boot_files_remove(struct bundle *root);
