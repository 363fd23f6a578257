/* Maps rows to C structs, from a list of columns. The primary key comes first. */
#pragma once

#include <jansson.h>

#include "store/sql/db.h"

struct column {
	const char *name;
	enum {
		COLUMN_ARRAY,       /* char[size]; NULL reads as "" and "" is stored as NULL */
		COLUMN_TEXT,        /* an owned char *, which may be NULL */
		COLUMN_INT,         /* 64 bits */
		COLUMN_JSON,        /* an owned json_t * */
		COLUMN_SEALED_JSON, /* the same, encrypted in the database */
		COLUMN_ENUM,        /* stored as its name */
	} kind;
	size_t offset, size;
	const char *const *names; /* of an enum's values, ending with NULL */
};

#define MEMBER(type, member) offsetof(struct type, member), sizeof(((struct type *)0)->member)
#define POINTER(type, member) offsetof(struct type, member), sizeof(void *)

/* Describes a table of `struct type`, whose columns are the array `type_columns`. */
#define TABLE(name, noun, type, ...) \
	{ name, noun, sizeof(struct type), type##_columns, COUNT(type##_columns), __VA_ARGS__ }

struct table {
	const char *name;
	const char *noun; /* for "no such ..." */
	size_t record_size;
	const struct column *columns;
	size_t column_count;
	size_t further_key_columns; /* of a primary key that has more than the first */
};

struct records {
	const struct table *table;
	void *items;
	size_t count;
};

/* `tail` is what follows "SELECT ... FROM table". No row is ERR_NOT_FOUND. */
int table_find(struct db *db, const struct table *table, const char *tail,
	       const struct value *params, void *record, struct error *err);
int table_list(struct db *db, const struct table *table, const char *tail,
	       const struct value *params, struct records *records, struct error *err);

/* Inserts the record, or replaces every column of the row with its key. What is not UTF-8
 * becomes `?`. */
int table_put(struct db *db, const struct table *table, const void *record, struct error *err);

/* The same for several records with different keys, in one statement. */
int table_put_all(struct db *db, const struct table *table, const void *const *records,
		  size_t count, struct error *err);

void table_clear_record(const struct table *table, void *record);
void records_clear(struct records *records);
