#include "fuzz.h"

#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"

#define TURNS_FOR_OTHERS 8

REPLACED(random_fill);
void fake_random_fill(void *out, size_t size)
{
	memset(out, 0, size);
}

void fuzz_fail(const char *file, int line, const char *claim)
{
	fprintf(stderr, "%s:%d: it is not so that %s\n", file, line, claim);
	abort();
}

uint8_t next_byte(struct bytes *input)
{
	uint64_t byte = 0;
	bytes_split_uint(input, 1, &byte);
	return (uint8_t)byte;
}

struct bytes next_part(struct bytes *input)
{
	struct bytes part;
	if (!bytes_split_at(input, PAUSE, &part))
		bytes_split(input, input->len, &part);
	return part;
}

char *next_text(struct bytes *input)
{
	struct bytes part = next_part(input);
	return xformat("%.*s", (int)part.len, part.at);
}

void join_parts(struct bytes input, struct buffer *whole)
{
	while (input.len)
		buffer_add(whole, next_part(&input));
}

void touch(struct bytes data)
{
	scoped(buffer) copy = { 0 };
	buffer_add(&copy, data);
}

static int put_into_buffer(void *buffer, struct bytes piece, struct error *err)
{
	buffer_add(buffer, piece);
	return 0;
}

struct byte_sink sink_of_buffer(struct buffer *buffer)
{
	return (struct byte_sink){ put_into_buffer, buffer };
}

static struct bytes next_words(struct peer *peer)
{
	struct bytes part = bytes_of("", 0);
	while (peer->says.len && !part.len)
		part = next_part(&peer->says);
	return part;
}

static int give_piece(void *context, struct bytes *piece, struct error *err)
{
	struct peer *peer = context;
	struct bytes part = next_words(peer);
	free(peer->piece);
	peer->piece = memcpy(xzalloc(greater(part.len, 1)), part.at, part.len);
	*piece = bytes_of(peer->piece, part.len);
	return 0;
}

struct byte_source peer_source(struct peer *peer)
{
	return (struct byte_source){ give_piece, peer };
}

void let_others_run(void)
{
	for (int turn = 0; turn < TURNS_FOR_OTHERS; turn++)
		fiber_yield();
}

static ssize_t read_peer(void *state, void *into, size_t size, struct error *err)
{
	struct peer *peer = state;
	if (!peer->unread.len) {
		let_others_run();
		peer->unread = next_words(peer);
	}
	struct bytes piece;
	bytes_split(&peer->unread, lesser(size, peer->unread.len), &piece);
	memcpy(into, piece.at, piece.len);
	return (ssize_t)piece.len;
}

static ssize_t write_peer(void *state, const void *from, size_t size, struct error *err)
{
	buffer_add(&((struct peer *)state)->heard, bytes_of(from, size));
	return (ssize_t)size;
}

static void do_nothing(void *state)
{
}

static bool holds_no_input(void *state)
{
	return false;
}

/* A stream waits on its descriptor, so it gets one that is always ready. */
struct stream *peer_stream(struct peer *peer)
{
	static const struct stream_layer layer = {
		.read = read_peer,
		.write = write_peer,
		.end_output = do_nothing,
		.free = do_nothing,
		.holds_input = holds_no_input,
	};
	peer->stream = stream_new(eventfd(1, EFD_CLOEXEC), &(struct error){ 0 });
	ENSURE(peer->stream);
	stream_add_layer(peer->stream, &layer, peer);
	return peer->stream;
}

void peer_clear(struct peer *peer)
{
	stream_free(peer->stream);
	buffer_clear(&peer->heard);
	free(peer->piece);
}

void write_scratch_file(const char *name, struct bytes contents)
{
	auto_fd int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	ENSURE(fd >= 0 && fd_write_all(fd, contents) == 0);
}

static char scratch[] = "/tmp/airlock-fuzz-XXXXXX";

static void remove_scratch(void)
{
	tree_remove(AT_FDCWD, scratch, &(struct error){ 0 });
}

static int run(void *input)
{
	fuzz(*(struct bytes *)input);
	let_others_run();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static bool has_scratch;
	if (!has_scratch)
		ENSURE(mkdtemp(scratch) && chdir(scratch) == 0 && atexit(remove_scratch) == 0);
	has_scratch = true;
	return fiber_run(run, &(struct bytes){ size ? data : (const uint8_t *)"", size });
}
