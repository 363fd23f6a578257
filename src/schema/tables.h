/* The notation in which tables of fields are written. Only files that hold tables include this.
 *
 *	static const struct schema fork_body = { TYPE_OBJECT, FIELDS(
 *		{ "count", RANGE(1, 100), "How many children to make.", .preset = "1",
 *		  INTO(fork_request, count) },
 *		{ "label", STRING, "A name for them.", REQUIRED, INTO(fork_request, label) },
 *	) };
 *
 * A row is the field's name, its schema, a sentence about it, and then any flags, default and
 * slot. Tables must stand at file scope, where their compound literals are static. */
#pragma once

#include "schema/schema.h"

/* Parts of a schema's initialiser. Every row in FIELDS ends with a comma. */
#define FIELDS(...) .fields = ((const struct schema_field[]){ __VA_ARGS__{ 0 } })
#define VARIANTS(...) .variants = ((const struct schema *const[]){ __VA_ARGS__ NULL })
#define LIMITS(least, most) .has_limits = true, .min = (least), .max = (most)
#define NO_MAX INT64_MAX

/* Schemas that are written in place. Further arguments are more of the initialiser. */
#define SCHEMA(...) (&(const struct schema){ __VA_ARGS__ })
#define ALWAYS_NULL SCHEMA(TYPE_NULL)
#define BOOLEAN SCHEMA(TYPE_BOOLEAN)
#define INTEGER SCHEMA(TYPE_INTEGER)
#define RANGE(least, most, ...) SCHEMA(TYPE_INTEGER, LIMITS(least, most), __VA_ARGS__)
#define STRING SCHEMA(TYPE_TEXT)
#define LENGTH(least, most, ...) SCHEMA(TYPE_TEXT, LIMITS(least, most), __VA_ARGS__)
#define CHOICE(...) SCHEMA(TYPE_TEXT, .choices = STRINGS(__VA_ARGS__))
#define CHOICE_AMONG(names) SCHEMA(TYPE_TEXT, .choices = (names))
#define LIMITED_TO(...) SCHEMA(TYPE_TEXT, .choices = STRINGS(__VA_ARGS__), .choice_is_limit = true)
#define MATCHING(regex) SCHEMA(TYPE_TEXT, .pattern = (regex))
#define BASE64 SCHEMA(TYPE_TEXT, .is_base64 = true)
#define UUID SCHEMA(TYPE_TEXT, .format = "uuid")
#define DURATION SCHEMA(TYPE_DURATION)
#define TIME SCHEMA(TYPE_TIME)
#define ARRAY_OF(item, ...) SCHEMA(TYPE_ARRAY, .items = (item), __VA_ARGS__)
#define MAP_OF(value) SCHEMA(TYPE_MAP, .items = (value))
#define OBJECT(...) SCHEMA(TYPE_OBJECT, FIELDS(__VA_ARGS__))
#define STRICT_OBJECT(...) SCHEMA(TYPE_STRICT_OBJECT, FIELDS(__VA_ARGS__))
#define VIEW(...) SCHEMA(TYPE_VIEW, FIELDS(__VA_ARGS__))

/* Reads the field into that member of `struct type`. The member's own type says how. */
// clang-format off
#define INTO(type, member) .slot = {                             \
	_Generic(&((struct type *)0)->member,                    \
		bool *: SLOT_BOOL,                               \
		int64_t *: SLOT_INTEGER,                         \
		const char **: SLOT_TEXT,                        \
		char (*)[MEMBER_SIZE(type, member)]: SLOT_CHARS, \
		struct strings *: SLOT_STRINGS,                  \
		json_t **: SLOT_JSON,                            \
		default: SLOT_STRUCT),                           \
	offsetof(struct type, member), MEMBER_SIZE(type, member), sizeof(struct type) }
// clang-format on
#define MEMBER_SIZE(type, member) sizeof(typeof(((struct type *)0)->member))
