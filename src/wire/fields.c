#include "wire/fields.h"

void field_put_head(struct buffer *out, unsigned number, size_t length)
{
	buffer_add_uint(out, 2, number);
	buffer_add_uint(out, 4, length);
}

void field_put(struct buffer *out, unsigned number, struct bytes value)
{
	field_put_head(out, number, value.len);
	buffer_add(out, value);
}

void field_put_u64(struct buffer *out, unsigned number, uint64_t value)
{
	field_put_head(out, number, 8);
	buffer_add_uint(out, 8, value);
}

/* Text travels with its NUL, so that a reader can use it in place. */
void field_put_text(struct buffer *out, unsigned number, const char *text)
{
	if (text)
		field_put(out, number, bytes_of(text, strlen(text) + 1));
}

void field_put_texts(struct buffer *out, unsigned number, const struct strings *texts)
{
	for (size_t i = 0; i < texts->count; i++)
		field_put_text(out, number, texts->items[i]);
}

void field_wrap_in_place(struct buffer *out, unsigned number, size_t length)
{
	scoped(buffer) head = { 0 };
	field_put_head(&head, number, length);
	memcpy(out->at + out->len, head.at, head.len);
	buffer_grew(out, head.len + length);
}

bool field_split_head(struct bytes *in, unsigned *number, size_t *length)
{
	struct bytes head;
	if (!bytes_split(in, FIELD_OVERHEAD, &head))
		return false;
	uint64_t first = 0, second = 0;
	bytes_split_uint(&head, 2, &first);
	bytes_split_uint(&head, 4, &second);
	*number = (unsigned)first;
	*length = second;
	return true;
}

bool field_next(struct bytes *fields, struct field *field)
{
	struct bytes in = *fields;
	size_t length;
	if (!field_split_head(&in, &field->number, &length))
		return false;
	if (!bytes_split(&in, length, &field->value))
		return false;
	*fields = in;
	return true;
}

size_t field_size(struct bytes start)
{
	unsigned number;
	size_t length;
	if (!field_split_head(&start, &number, &length))
		return 0;
	return FIELD_OVERHEAD + length;
}

bool fields_well_formed(struct bytes fields)
{
	struct field field;
	while (fields.len)
		if (!field_next(&fields, &field))
			return false;
	return true;
}

struct bytes field_get(struct bytes fields, unsigned number)
{
	for (struct field field; field_next(&fields, &field);)
		if (field.number == number)
			return field.value;
	return bytes_of("", 0);
}

uint64_t field_get_u64(struct bytes fields, unsigned number)
{
	struct bytes value = field_get(fields, number);
	uint64_t result;
	if (value.len != 8 || !bytes_split_uint(&value, 8, &result))
		return 0;
	return result;
}

bool fields_have_u64(struct bytes fields, unsigned number, uint64_t value)
{
	for (struct field field; field_next(&fields, &field);) {
		uint64_t found;
		if (field.number == number && bytes_split_uint(&field.value, 8, &found) &&
		    found == value)
			return true;
	}
	return false;
}

bool field_get_sized(struct bytes fields, unsigned number, void *value, size_t size)
{
	struct bytes found = field_get(fields, number);
	if (found.len != size)
		return false;
	memcpy(value, found.at, size);
	return true;
}

static const char *as_text(struct bytes value)
{
	const char *text = (const char *)value.at;
	if (!value.len || strnlen(text, value.len) != value.len - 1)
		return NULL;
	return text;
}

const char *field_get_text(struct bytes fields, unsigned number)
{
	return as_text(field_get(fields, number));
}

bool field_get_texts(struct bytes fields, unsigned number, struct strings *texts)
{
	for (struct field field; field_next(&fields, &field);) {
		if (field.number != number)
			continue;
		const char *text = as_text(field.value);
		if (!text)
			return false;
		strings_add(texts, "%s", text);
	}
	return true;
}
