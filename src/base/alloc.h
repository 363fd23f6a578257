/* Allocation that cannot fail. Every size is bounded before it gets here, so running out of
 * memory is fatal rather than an error path that no test takes. */
#pragma once

#include <stdlib.h>

#include "base/macros.h"

#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL void *xzalloc(size_t size);
NEVER_NULL void *xrealloc(void *old, size_t size);
NEVER_NULL PRINTF(1, 2) char *xformat(const char *format, ...);
char *xstrdup(const char *text); /* NULL stays NULL */

static inline void heap_leaves_scope(void *pointer)
{
	free(*(void **)pointer);
}
#define auto_free __attribute__((cleanup(heap_leaves_scope)))
