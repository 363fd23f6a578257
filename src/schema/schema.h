/* Describes JSON values in constant tables. One table validates a value, reads it into a struct
 * and yields its JSON Schema. schema/tables.h has the notation for writing tables.
 *
 * A value is checked in two passes. The first checks its shape: a wrong type, an unknown choice, a
 * missing field, or an unknown field in a strict object is ERR_WRONG_SHAPE. The second checks its
 * limits: a breach is ERR_INVALID, with the detail `field`. A null field counts as absent. */
#pragma once

#include "base/json.h"

enum schema_type {
	TYPE_ANY,
	TYPE_NULL,
	TYPE_BOOLEAN,
	TYPE_INTEGER,
	TYPE_TEXT,
	TYPE_DURATION, /* text such as "30s" */
	TYPE_TIME,     /* text in the form of RFC 3339 */
	TYPE_SCALAR,   /* text, an integer or a boolean */
	TYPE_ARRAY,
	TYPE_MAP,           /* an object whose keys are the caller's choice */
	TYPE_OBJECT,        /* unknown fields are ignored */
	TYPE_STRICT_OBJECT, /* unknown fields are refused: a misspelt one could allow too much */
	TYPE_VIEW,          /* an object in a reply, whose fields are present unless OPTIONAL */
	TYPE_ONE_OF,        /* only described, never checked */
};

struct schema {
	enum schema_type type;
	const char *name; /* under which the document lists it; NULL to write it in place */
	const char *about;

	const struct schema_field *fields;    /* of an object; they end with one without a name */
	const struct schema *items;           /* of an array, or the values of a map */
	const struct schema *const *variants; /* of TYPE_ONE_OF; they end with NULL */
	const char *const *choices;           /* of text; they end with NULL */

	/* The limits of an integer, of the bytes of text, or of the entries of an array or map. */
	int64_t min, max;
	size_t key_bytes, total_bytes; /* of a map, or in total of an array's text; 0 is no limit */
	const char *charset;           /* of text, as between a regular expression's brackets */
	const char
		*blame; /* the detail `field` for a breach here or within; by default, its name */
	bool has_limits;
	bool choice_is_limit; /* an unknown choice breaches a limit, and is no wrong shape */

	/* These are only described. */
	bool is_always_true, is_base64, is_write_only;
	const char *pattern, *format;
};

enum field_flag {
	REQUIRED = 1 << 0,
	OPTIONAL = 1 << 1,        /* in a view */
	NULLABLE = 1 << 2,        /* the document says that it may be null */
	UNLISTED = 1 << 3,        /* the document leaves it out */
	UNSUPPORTED = 1 << 4,     /* unlisted, and refused unless it is empty */
	EMPTY_IS_ABSENT = 1 << 5, /* in a query */
	NEEDED = 1 << 6, /* required, but its absence breaches a limit and is no wrong shape */

	/* The code that takes the value checks the rest, and applies the default. */
	CHECK_SHAPE_ONLY = 1 << 7,
	CHECK_TYPE_ONLY = 1 << 8,
	CHECK_NOTHING = 1 << 9,
};

/* The member of a struct that a field is read into. INTO in schema/tables.h fills it in. */
struct slot {
	enum slot_kind {
		SLOT_NONE,
		SLOT_BOOL,
		SLOT_INTEGER, /* int64_t; a duration or a time is in milliseconds */
		SLOT_TEXT,    /* const char *, borrowed */
		SLOT_CHARS,   /* char[], copied */
		SLOT_STRINGS, /* struct strings, copied */
		SLOT_JSON,    /* json_t *, borrowed */
		SLOT_STRUCT,  /* the struct that the object's own fields are read into */
	} kind;
	size_t offset, size, struct_size;
};

struct schema_field {
	const char *name;
	const struct schema *schema;
	const char *about; /* a full sentence, which the API reference shows */
	unsigned flags;
	const char *preset; /* the default: text as it is, and anything else as JSON */
	struct slot slot;
};

#define FOREACH_SCHEMA_FIELD(field, schema) \
	for (const struct schema_field *field = (schema)->fields; field && field->name; field++)

/* `name` is what messages call the value, or NULL for a whole body. A NULL value passes. */
int schema_check(const struct schema *schema, const char *name, const json_t *value,
		 struct error *err);
int schema_check_text(const struct schema *schema, const char *name, const char *text,
		      struct error *err);
int schema_check_integer(const struct schema *schema, const char *name, int64_t number,
			 struct error *err);

/* Checks an object, and stores each field that has a slot in the struct at `out`. An absent field
 * gets its default, or leaves its member alone if it has none. */
#define schema_read(schema, object, out, err) \
	schema_read_sized(schema, object, out, sizeof(*(out)), err)
int schema_read_sized(const struct schema *schema, const json_t *object, void *out, size_t size,
		      struct error *err);

bool schema_is_text(const struct schema *schema);
json_t *schema_preset(const struct schema_field *field); /* the caller's; NULL if it has none */
