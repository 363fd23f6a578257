/* Identifiers and secrets. An id is a prefix and a version 7 UUID; those that one process makes
 * sort in the order of their making. */
#pragma once

#include "base/bytes.h"
#include "base/macros.h"

#define ID_SIZE 48
#define SECRET_SIZE 72

struct id {
	char text[ID_SIZE];
};
struct id id_new(const char *prefix);
bool id_valid(const char *text, const char *prefix);

/* An id that goes by another clock than ours. It is dated `ms`, unless it has to be later to sort
 * after `previous`, which may be "". */
struct id id_after(const char *prefix, const char *previous, int64_t ms);
/* Sorts before every id from that time on, and after every older one. */
struct id id_floor(const char *prefix, int64_t ms);

/* An id without its prefix and its hyphens, and the way back. */
#define ID_DIGITS ((size_t)32)
struct id id_digits(const char *id);
bool id_of_digits(const char *prefix, struct bytes digits, struct id *id);

/* A prefix and 256 random bits in hex. */
struct secret {
	char text[SECRET_SIZE];
};
struct secret secret_new(const char *prefix);
void random_fill(void *out, size_t size); /* at most 256 bytes */
