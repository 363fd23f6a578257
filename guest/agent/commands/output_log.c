#include "agent/commands/output_log.h"

#include "base/alloc.h"
#include "wire/fields.h"

struct output_chunk {
	TAILQ_ENTRY(output_chunk) in_log;
	uint64_t number;
	enum agent_field stream;
	size_t length;
	uint8_t data[];
};

static TAILQ_HEAD(, output_log) all_logs = TAILQ_HEAD_INITIALIZER(all_logs);
static size_t size_of_all;
static struct output_chunk *next_chunk; /* whose data output_log_room lends out */

static size_t cost(const struct output_chunk *chunk)
{
	return sizeof(*chunk) + chunk->length;
}

static void link_chunk(struct output_log *log, struct output_chunk *chunk)
{
	TAILQ_INSERT_TAIL(&log->chunks, chunk, in_log);
	log->size += cost(chunk);
	log->ahead += cost(chunk);
	size_of_all += cost(chunk);
}

static struct output_chunk *unlink_chunk(struct output_log *log, struct output_chunk *chunk)
{
	TAILQ_REMOVE(&log->chunks, chunk, in_log);
	log->size -= cost(chunk);
	if (chunk->number > log->received)
		log->ahead -= cost(chunk);
	size_of_all -= cost(chunk);
	return chunk;
}

/* The analyser cannot tell that TAILQ_REMOVE moves the head on. */
// NOLINTBEGIN(clang-analyzer-unix.Malloc)
static bool drop_oldest(struct output_log *log)
{
	struct output_chunk *oldest = TAILQ_FIRST(&log->chunks);
	if (!oldest || (log->held && oldest->number > log->received))
		return false;
	free(unlink_chunk(log, oldest));
	return true;
}
// NOLINTEND(clang-analyzer-unix.Malloc)

/* Drops chunks from the logs of exited processes, or else of running ones, until all logs fit. */
static void trim_logs(bool of_exited)
{
	struct output_log *log = TAILQ_FIRST(&all_logs);
	while (log && size_of_all > OUTPUT_KEPT_IN_ALL)
		if (log->exited != of_exited || !drop_oldest(log))
			log = TAILQ_NEXT(log, by_age);
}

static void make_room(struct output_log *log)
{
	while (log->size > OUTPUT_KEPT)
		if (!drop_oldest(log))
			break;
	trim_logs(true);
	trim_logs(false);
}

void output_log_mark_exited(struct output_log *log)
{
	log->exited = true;
	TAILQ_REMOVE(&all_logs, log, by_age);
	TAILQ_INSERT_TAIL(&all_logs, log, by_age);
}

void output_log_init(struct output_log *log)
{
	*log = (struct output_log){ 0 };
	TAILQ_INIT(&log->chunks);
	TAILQ_INSERT_TAIL(&all_logs, log, by_age);
}

void output_log_clear(struct output_log *log)
{
	log->held = false;
	while (drop_oldest(log))
		continue;
	TAILQ_REMOVE(&all_logs, log, by_age);
}

/* With the shared budget spent, a log may still run one chunk ahead, so that none is stuck. */
bool output_log_full(const struct output_log *log)
{
	return log->held &&
	       (log->ahead >= OUTPUT_AHEAD || (log->ahead && size_of_all > OUTPUT_KEPT_IN_ALL));
}

uint8_t *output_log_room(void)
{
	if (!next_chunk)
		next_chunk = xrealloc(NULL, sizeof(*next_chunk) + AGENT_CHUNK_MAX);
	return next_chunk->data;
}

/* Turns `memory`, which may be NULL, into the log's next chunk, with room for `size` bytes. */
static struct output_chunk *begin_chunk(struct output_log *log, enum agent_field stream,
					struct output_chunk *memory, size_t size)
{
	struct output_chunk *chunk = xrealloc(memory, sizeof(*chunk) + size);
	*chunk = (struct output_chunk){ .number = ++log->newest, .stream = stream };
	return chunk;
}

/* Returns a chunk that is not in the log and has room for `size` more bytes. Small writes join the
 * last chunk, unless a reader has seen that. */
static struct output_chunk *chunk_with_room(struct output_log *log, enum agent_field stream,
					    size_t size)
{
	struct output_chunk *last = TAILQ_LAST(&log->chunks, output_chunks);
	if (!last || last->number <= log->offered || last->stream != stream ||
	    last->length + size > AGENT_CHUNK_MAX)
		return begin_chunk(log, stream, NULL, size);
	unlink_chunk(log, last);
	return xrealloc(last, cost(last) + size);
}

void output_log_add(struct output_log *log, enum agent_field stream, struct bytes data)
{
	bool is_in_place = next_chunk && data.at == next_chunk->data;
	struct output_chunk *chunk;
	if (is_in_place && data.len > AGENT_CHUNK_MAX / 2) {
		chunk = begin_chunk(log, stream, take(next_chunk), data.len);
	} else {
		chunk = chunk_with_room(log, stream, data.len);
		memcpy(chunk->data + chunk->length, data.at, data.len);
	}
	chunk->length += data.len;
	link_chunk(log, chunk);
	make_room(log);
}

/* Also sums up the cost of the chunks that the reader lacks. Readers are near the end, so this
 * walks back from there. */
static struct output_chunk *first_unreceived(const struct output_log *log, size_t *ahead)
{
	struct output_chunk *first = NULL;
	struct output_chunk *chunk = TAILQ_LAST(&log->chunks, output_chunks);
	*ahead = 0;
	for (; chunk && chunk->number > log->received;
	     chunk = TAILQ_PREV(chunk, output_chunks, in_log)) {
		first = chunk;
		*ahead += cost(chunk);
	}
	return first;
}

void output_log_seek(struct output_log *log, uint64_t after)
{
	log->received = after <= log->newest ? after : 0;
	log->offered = greater(log->offered, log->received);
	first_unreceived(log, &log->ahead);
}

struct output_span output_log_read(struct output_log *log)
{
	struct output_chunk *chunk = first_unreceived(log, &log->ahead);
	struct output_span span = { .first = chunk ? chunk->number : log->newest + 1,
				    .next = chunk };
	for (; chunk && span.length < AGENT_READ_MAX; chunk = TAILQ_NEXT(chunk, in_log)) {
		span.length += FIELD_OVERHEAD + chunk->length;
		log->offered = greater(log->offered, chunk->number);
	}
	span.reaches_end = !chunk;
	return span;
}

bool output_span_next(struct output_span *span, struct field *chunk)
{
	if (!span->length)
		return false;
	*chunk = (struct field){ span->next->stream,
				 bytes_of(span->next->data, span->next->length) };
	span->length -= FIELD_OVERHEAD + chunk->value.len;
	span->next = TAILQ_NEXT(span->next, in_log);
	return true;
}
