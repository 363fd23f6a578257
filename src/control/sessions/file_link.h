/* One conversation with a guest's file service, or with a volume's (wire/file_protocol.h). Every
 * record is hostile, and costs at most FILE_RECORD_MAX of memory. */
#pragma once

#include "base/file.h"
#include "base/flow.h"
#include "control/sessions/connections.h"
#include "control/sessions/steps/file_steps.h"
#include "control/volumes/volumes.h"
#include "wire/fields.h"
#include "wire/file_protocol.h"

struct file_link {
	struct guest_connection connection;
	struct volume_connection to_volume; /* in its place */
	const char *user;                   /* borrowed; NULL for the default */
	/* Set these before it is opened; wire/file_protocol.h explains the first three. */
	bool sees_bare_root, is_privileged, is_detailed, is_passive;
	enum file_verb verb;
	struct path subject; /* of the request under way, for errors */
	struct buffer out;
	struct file_steps steps;
};

int file_link_open(struct file_link *link, struct connections *connections,
		   const struct caller *caller, const char *sandbox_id, const char *user,
		   struct error *err);
/* A volume knows users only by number, and checks no rights. */
int file_link_open_volume(struct file_link *link, struct volumes *volumes,
			  const struct caller *caller, const char *id_or_name, const char *user,
			  struct error *err);
void file_link_clear(struct file_link *link);

/* `fields` may be NULL. Records are held back until one is awaited. */
void file_link_ask(struct file_link *link, enum file_verb verb, const char *path,
		   const struct buffer *fields);

/* The value is valid until the next call. FR_FAILED becomes the error. */
int file_link_next(struct file_link *link, struct field *record, int64_t deadline,
		   struct error *err);

/* 1 with a record of that type, 0 at FR_END. */
int file_link_more(struct file_link *link, enum file_record type, struct bytes *value,
		   struct error *err);
int file_link_expect(struct file_link *link, enum file_record type, struct bytes *value,
		     struct error *err); /* `value` may be NULL */

/* Drops the answer's remaining entries, of which there may be `most`. */
int file_link_skip_rest(struct file_link *link, size_t most, struct error *err);

struct byte_sink file_link_data_sink(struct file_link *link); /* then file_link_end_data */
void file_link_end_data(struct file_link *link);
int file_link_send_data(struct file_link *link, const struct byte_source *source,
			struct error *err);
int file_link_receive_data(struct file_link *link, const struct byte_sink *sink, struct error *err);

/* Sends records as they were sent on another link. */
int file_link_repeat(struct file_link *link, struct bytes records, struct error *err);

int file_link_garbled(struct error *err);
