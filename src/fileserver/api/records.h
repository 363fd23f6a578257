/* The records of wire/file_protocol.h, on the daemon's connection. All of it blocks, so none of it
 * belongs between tree_begin and tree_end. */
#pragma once

#include "base/flow.h"
#include "share/tree.h"
#include "wire/fields.h"
#include "wire/file_protocol.h"

struct records {
	int socket;
	struct buffer in, out;
	size_t taken; /* of `in`, by the last record */
	bool has_data_ended;
};

void records_clear(struct records *records);

/* A record is held back until much has gathered, or until a flush or a read. */
int records_send(struct records *records, enum file_record type, struct bytes value,
		 struct error *err);
int records_flush(struct records *records, struct error *err);
/* The value is valid until the next read. */
int records_expect(struct records *records, enum file_record type, struct bytes *value,
		   struct error *err);

struct byte_source records_data_source(struct records *records); /* FR_DATA, up to FR_END */
struct byte_sink records_data_sink(struct records *records);
