/* One process's recent output, as numbered chunks of both streams. No I/O.
 *
 * While the log is held for a reader, no chunk that the reader lacks is dropped: the log fills up
 * instead, and the writer must wait. Otherwise the oldest chunks make way. */
#pragma once

#include <sys/queue.h>

#include "base/bytes.h"
#include "wire/agent_protocol.h"
#include "wire/fields.h"

/* A held log runs at most OUTPUT_AHEAD in front of its reader. The rest of OUTPUT_KEPT is what a
 * reader may have lost in transit and still get again. */
#define OUTPUT_KEPT MIB(4)
#define OUTPUT_AHEAD MIB(2)
#define OUTPUT_KEPT_IN_ALL MIB(16)

struct output_chunk;

struct output_log {
	TAILQ_HEAD(output_chunks, output_chunk) chunks;
	TAILQ_ENTRY(output_log) by_age;
	uint64_t newest;   /* the last chunk's number */
	uint64_t offered;  /* chunks up to here have been read once, and can no longer grow */
	uint64_t received; /* the reader has those up to here */
	size_t size, ahead;
	bool held, exited;
};

void output_log_init(struct output_log *log);
void output_log_clear(struct output_log *log);

/* When all logs together are too large, those of processes that have exited give way first. */
void output_log_mark_exited(struct output_log *log);

bool output_log_full(const struct output_log *log);
/* Lends AGENT_CHUNK_MAX bytes to read into. Large output that is added from there is not copied. */
uint8_t *output_log_room(void);
void output_log_add(struct output_log *log, enum agent_field stream, struct bytes data);

/* The reader has everything up to chunk `after`. A number beyond the output counts as 0. */
void output_log_seek(struct output_log *log, uint64_t after);

/* The reader's next chunks. They are valid until the log changes. */
struct output_span {
	uint64_t first; /* its number */
	size_t length;  /* of them all, as fields */
	bool reaches_end;
	const struct output_chunk *next;
};
struct output_span output_log_read(struct output_log *log);
bool output_span_next(struct output_span *span, struct field *chunk);
