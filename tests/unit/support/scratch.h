/* Files for a test, in a folder of its own. */
#pragma once

#include "base/file.h"

/* A new empty folder becomes the current one, until it is left. */
void scratch_enter(void);
void scratch_leave(void);

/* The same seed gives the same bytes, which do not compress. Seed 0 gives zeros. */
void write_noise(const char *path, uint64_t at, size_t size, uint64_t seed);
void write_text(const char *path, const char *text);
void assert_same_file(const char *path, const char *other); /* and mode */
uint64_t bytes_on_disk(const char *path);
