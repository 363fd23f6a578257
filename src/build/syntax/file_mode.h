/* The modes of COPY --chmod, which are written as for chmod(1). */
#pragma once

#include "base/macros.h"

/* Changes `mode` as the text says, which is octal or symbolic. False if it is neither. */
bool file_mode_apply(const char *text, bool is_folder, uint64_t *mode);
