/* The two files of a recorded sandbox. Both only grow, and consist of records that are framed as
 * fields are. They are stored in checkpoints, so no number here ever changes its meaning.
 *
 * The gateway writes the traffic, as its guest has seen it, and only a gateway reads it again. The
 * daemon writes and reads the inputs. */
#pragma once

#include "wire/fields.h"

#define RECORD_MAX MIB(4)

/* Each record of the traffic begins with the offset of its exchange's first record, as 8 bytes. */
enum traffic_record {
	TRAFFIC_REQUEST = 1,      /* HOST, PORT, METHOD, TARGET, HAS_BODY, (NAME, VALUE)... */
	TRAFFIC_REQUEST_BODY = 2, /* bytes, not fields; empty at the end */
	TRAFFIC_REPLY = 3,        /* STATUS, HAS_BODY, (NAME, VALUE)... */
	TRAFFIC_REPLY_BODY = 4,   /* bytes */
	TRAFFIC_END = 5,          /* the trailers, as (NAME, VALUE)... */
	TRAFFIC_BROKEN = 6,       /* the reply has stopped short; GUEST_LEFT */
	TRAFFIC_LOOKUP = 7,       /* HOST, and the DNS code as STATUS */
	TRAFFIC_UNRECORDED = 8,   /* VALUE: what went past, in words */
	TRAFFIC_FULL = 9,         /* nothing follows */
};

enum traffic_field {
	TF_HOST = 1,
	TF_PORT = 2,
	TF_METHOD = 3,
	TF_TARGET = 4,
	TF_NAME = 5,
	TF_VALUE = 6,
	TF_STATUS = 7,
	TF_HAS_BODY = 8,
	TF_GUEST_LEFT = 9,
};

enum traffic_mode {
	TRAFFIC_PLAIN,
	TRAFFIC_RECORDED,
	TRAFFIC_REPLAYED,
	TRAFFIC_REPLAYED_THEN_LIVE, /* from the first thing that was not recorded */
};

/* What a gateway does with the file. That does not change while it runs. */
struct traffic_terms {
	enum traffic_mode mode;
	uint64_t limit; /* of a recording's size */
	uint64_t from;  /* a replay leaves out what had ended before this offset */
};

/* What a replay's gateway has found. */
enum finding_kind {
	FINDING_CHANGED = 1, /* a request was answered, though it was not quite the recorded one */
	FINDING_REFUSED = 2, /* it was not recorded */
	FINDING_MISSING = 3, /* a recorded request was not made */
	FINDING_WENT_LIVE = 4,  /* at a request that was not recorded */
	FINDING_UNRECORDED = 5, /* the recording says that it lacks this */
	FINDING_KIND_COUNT = 6,
};
#define FINDINGS_MAX 32 /* in one answer */
#define FINDING_TEXT_SIZE 400

/* A record of the inputs has its kind as its number. Its value is the time and the size that the
 * traffic had, as 8 bytes each, and then what control/sandboxes/recording/inputs.h describes. */
struct input_record {
	unsigned kind;
	struct bytes sealed;
	uint64_t time_ms, traffic_size;
};

void input_record_put(struct buffer *out, const struct input_record *record);
bool input_record_parse(const struct field *field, struct input_record *record);

/* Every write to either file ends with this record, whose value is the file's size after it. So a
 * look at a file's end tells that no crash has torn it. */
#define RECORD_WRITE_END 100
void recording_end_write(struct buffer *out, uint64_t size_before);
uint64_t recording_whole_size(int fd, uint64_t size); /* without a torn end; it blocks */

/* Reads the records of either file in turn. Set `fd`. Reads block. */
struct record_reader {
	int fd;
	uint64_t offset; /* of the next record */
	struct buffer value;
};
void record_reader_clear(struct record_reader *reader); /* it leaves `fd` open */

struct record_head {
	unsigned kind;
	uint64_t offset;
	size_t length; /* of its value */
};

/* Each returns false where the file ends or is damaged. The second reads the first `length` bytes
 * of a record's value, which last until its next call. */
bool record_reader_next(struct record_reader *reader, struct record_head *head);
bool record_reader_read(struct record_reader *reader, const struct record_head *head, size_t length,
			struct bytes *value);
