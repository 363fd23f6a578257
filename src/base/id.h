/* Identifiers and secrets. An id is a prefix and a version 7 UUID; those that one process makes
 * sort in the order of their making. */
#pragma once

#include "base/macros.h"

#define ID_SIZE 48
#define SECRET_SIZE 72

struct id {
	char text[ID_SIZE];
};
struct id id_new(const char *prefix);
bool id_valid(const char *text, const char *prefix);

/* A prefix and 256 random bits in hex. */
struct secret {
	char text[SECRET_SIZE];
};
struct secret secret_new(const char *prefix);
void random_fill(void *out, size_t size); /* at most 256 bytes */
