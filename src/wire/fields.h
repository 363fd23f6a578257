/* The body of every message between our processes: a run of fields, each a 16-bit number, a
 * 32-bit length and a value. Readers skip numbers that they do not know, which is how the
 * protocols grow. A field may repeat, and may hold fields itself. */
#pragma once

#include "base/bytes.h"
#include "base/text.h"

#define FIELD_OVERHEAD 6

struct field {
	unsigned number;
	struct bytes value;
};

void field_put(struct buffer *out, unsigned number, struct bytes value);
void field_put_head(struct buffer *out, unsigned number, size_t length); /* the value follows */
void field_put_u64(struct buffer *out, unsigned number, uint64_t value);
void field_put_text(struct buffer *out, unsigned number, const char *text); /* NULL puts none */
void field_put_texts(struct buffer *out, unsigned number, const struct strings *texts);
/* For a struct that travels as it is in memory. */
#define field_put_struct(out, number, value) \
	field_put(out, number, bytes_of(value, sizeof(*(value))))
/* Makes a field of the value that has been put FIELD_OVERHEAD bytes into the buffer's room. */
void field_wrap_in_place(struct buffer *out, unsigned number, size_t length);

bool field_next(struct bytes *fields, struct field *field);
bool field_split_head(struct bytes *in, unsigned *number, size_t *length); /* the value follows */
size_t field_size(struct bytes start); /* of a partial field, or 0 if that does not say yet */
bool fields_well_formed(struct bytes fields);

/* The first field of that number. Absent or malformed reads as empty, 0 or NULL. */
struct bytes field_get(struct bytes fields, unsigned number);
uint64_t field_get_u64(struct bytes fields, unsigned number);
const char *field_get_text(struct bytes fields, unsigned number); /* borrowed */
bool field_get_texts(struct bytes fields, unsigned number, struct strings *texts);
bool fields_have_u64(struct bytes fields, unsigned number,
		     uint64_t value); /* among that number's */

/* False, with `value` unchanged, unless the field has exactly that size. */
bool field_get_sized(struct bytes fields, unsigned number, void *value, size_t size);
#define field_get_struct(fields, number, value) \
	field_get_sized(fields, number, value, sizeof(*(value)))
