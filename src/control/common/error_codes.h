/* The names under which errors are stored in operations and shown by the native API. */
#pragma once

#include "store/tables/sandboxes/operations.h"

const char *error_code(enum error_kind kind);

/* The kind of a failed operation's error if that error is temporary, or else `otherwise`. */
enum error_kind operation_failure_kind(const struct operation *operation,
				       enum error_kind otherwise);
