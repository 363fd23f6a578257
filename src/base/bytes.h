/* Borrowed slices and growing buffers. bytes_split is the one place that checks bounds; parsers
 * only call it. Integers are little-endian, unless the name says otherwise. */
#pragma once

#include "base/macros.h"

struct bytes {
	const uint8_t *at;
	size_t len;
};

struct bytes bytes_of(const void *at, size_t len);
struct bytes bytes_of_text(const char *text);
bool bytes_equal(struct bytes a, struct bytes b);
bool bytes_are_zero(struct bytes bytes);
bool bytes_find(struct bytes in, struct bytes needle, size_t *offset);

/* These move `in` past what they return, and leave it alone when it is too short. */
bool bytes_split(struct bytes *in, size_t n, struct bytes *head); /* head may be NULL */
bool bytes_split_at(struct bytes *in, const char *separator, struct bytes *head);
bool bytes_split_uint(struct bytes *in, size_t width, uint64_t *value);
bool bytes_split_big_endian(struct bytes *in, size_t width, uint64_t *value);

/* Zero is the empty buffer. A NUL always follows the contents. */
struct buffer {
	uint8_t *at;
	size_t len;
	size_t capacity;
};

struct bytes buffer_bytes(const struct buffer *buffer);
const char *buffer_text(const struct buffer *buffer);
void buffer_add(struct buffer *buffer, struct bytes bytes);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_uint(struct buffer *buffer, size_t width, uint64_t value);
void buffer_add_big_endian(struct buffer *buffer, size_t width, uint64_t value);
PRINTF(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);
void buffer_drop(struct buffer *buffer, size_t n); /* from the front */
void buffer_clear(struct buffer *buffer);

/* To fill in place: ask for room, write to it, then say how much was used. */
uint8_t *buffer_room(struct buffer *buffer, size_t n);
void buffer_grew(struct buffer *buffer, size_t n);
