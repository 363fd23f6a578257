#include "base/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

struct bytes bytes_of(const void *at, size_t len)
{
	return (struct bytes){ at, len };
}

struct bytes bytes_of_text(const char *text)
{
	return bytes_of(text, strlen(text));
}

bool bytes_equal(struct bytes a, struct bytes b)
{
	return a.len == b.len && (!a.len || memcmp(a.at, b.at, a.len) == 0);
}

bool bytes_are_zero(struct bytes bytes)
{
	return !bytes.len || (!bytes.at[0] && memcmp(bytes.at, bytes.at + 1, bytes.len - 1) == 0);
}

bool bytes_find(struct bytes in, struct bytes needle, size_t *offset)
{
	if (!in.len)
		return false;
	const uint8_t *found = memmem(in.at, in.len, needle.at, needle.len);
	if (!found)
		return false;
	*offset = (size_t)(found - in.at);
	return true;
}

bool bytes_split(struct bytes *in, size_t n, struct bytes *head)
{
	if (n > in->len)
		return false;
	if (head)
		*head = bytes_of(in->at, n);
	if (n)
		*in = bytes_of(in->at + n, in->len - n);
	return true;
}

bool bytes_split_at(struct bytes *in, const char *separator, struct bytes *head)
{
	size_t offset;
	if (!bytes_find(*in, bytes_of_text(separator), &offset))
		return false;
	bytes_split(in, offset, head);
	bytes_split(in, strlen(separator), NULL);
	return true;
}

bool bytes_split_uint(struct bytes *in, size_t width, uint64_t *value)
{
	struct bytes raw;
	if (!bytes_split(in, width, &raw))
		return false;
	*value = 0;
	for (size_t i = 0; i < width; i++)
		*value |= (uint64_t)raw.at[i] << (8 * i);
	return true;
}

bool bytes_split_big_endian(struct bytes *in, size_t width, uint64_t *value)
{
	struct bytes raw;
	if (!bytes_split(in, width, &raw))
		return false;
	*value = 0;
	for (size_t i = 0; i < width; i++)
		*value = *value << 8 | raw.at[i];
	return true;
}

struct bytes buffer_bytes(const struct buffer *buffer)
{
	return bytes_of(buffer_text(buffer), buffer->len);
}

const char *buffer_text(const struct buffer *buffer)
{
	return buffer->at ? (const char *)buffer->at : "";
}

uint8_t *buffer_room(struct buffer *buffer, size_t n)
{
	/* No object is that large, and the sum below would wrap around to one that fits. */
	if (n >= PTRDIFF_MAX - buffer->len)
		abort();
	size_t needed = buffer->len + n + 1;
	if (needed > buffer->capacity) {
		buffer->capacity = greater(needed, greater(buffer->capacity * 2, 256));
		buffer->at = xrealloc(buffer->at, buffer->capacity);
		buffer->at[buffer->len] = 0;
	}
	return buffer->at + buffer->len;
}

void buffer_grew(struct buffer *buffer, size_t n)
{
	buffer->len += n;
	buffer->at[buffer->len] = 0;
}

void buffer_add(struct buffer *buffer, struct bytes bytes)
{
	if (!bytes.len)
		return;
	memcpy(buffer_room(buffer, bytes.len), bytes.at, bytes.len);
	buffer_grew(buffer, bytes.len);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, bytes_of_text(text));
}

void buffer_add_uint(struct buffer *buffer, size_t width, uint64_t value)
{
	uint8_t *out = buffer_room(buffer, width);
	for (size_t i = 0; i < width; i++)
		out[i] = (uint8_t)(value >> (8 * i));
	buffer_grew(buffer, width);
}

void buffer_add_big_endian(struct buffer *buffer, size_t width, uint64_t value)
{
	while (width--)
		buffer_add_uint(buffer, 1, value >> (8 * width));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	size_t length = (size_t)vsnprintf(NULL, 0, format, args);
	va_end(args);
	va_start(args, format);
	vsnprintf((char *)buffer_room(buffer, length), length + 1, format, args);
	va_end(args);
	buffer_grew(buffer, length);
}

void buffer_drop(struct buffer *buffer, size_t n)
{
	n = lesser(n, buffer->len);
	if (!n)
		return;
	buffer->len -= n;
	memmove(buffer->at, buffer->at + n, buffer->len + 1);
}

void buffer_clear(struct buffer *buffer)
{
	free(buffer->at);
	*buffer = (struct buffer){ 0 };
}
