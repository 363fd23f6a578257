/* airlock-imager: turns the layers that the daemon sends into a disk image. It runs in a cell that
 * has nothing in it but that image and its base (wire/imager_protocol.h). */
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "archive/decompress.h"
#include "base/fd.h"
#include "base/text.h"
#include "image/copies.h"
#include "image/delta.h"
#include "image/layers.h"
#include "image/names.h"
#include "image/questions.h"
#include "wire/fields.h"
#include "wire/imager_protocol.h"
#include "wire/launcher_protocol.h"

static int daemon_link = -1;

static int accept_daemon(struct error *err)
{
	struct sockaddr_un address = { AF_UNIX, CELL_RUN "/" IMAGER_SOCKET };
	auto_fd int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0)
		return error_sys(err, "listen");
	if (listen(listener, 1) < 0)
		return error_sys(err, "listen");
	daemon_link = accept(listener, NULL, NULL);
	if (daemon_link < 0)
		return error_sys(err, "wait for the daemon");
	return 0;
}

static int receive_exactly(uint8_t *into, size_t length, struct error *err)
{
	if (length && recv(daemon_link, into, length, MSG_WAITALL) != (ssize_t)length)
		return error_set(err, ERR_UNAVAILABLE, "the daemon has gone");
	return 0;
}

/* The record's value lasts until the next call. */
static int read_record(struct field *record, struct error *err)
{
	static uint8_t space[IMAGER_RECORD_MAX];
	if (receive_exactly(space, FIELD_OVERHEAD, err) < 0)
		return -1;
	struct bytes head = bytes_of(space, FIELD_OVERHEAD);
	size_t length;
	if (!field_split_head(&head, &record->number, &length) || length > sizeof(space))
		return error_set(err, ERR_UNAVAILABLE, "the daemon has gone");
	record->value = bytes_of(space, length);
	return receive_exactly(space, length, err);
}

struct layer {
	struct field record;
	bool is_unread;
};

static int next_of_layer(void *context, struct bytes *piece, struct error *err)
{
	struct layer *layer = context;
	if (!layer->is_unread && read_record(&layer->record, err) < 0)
		return -1;
	layer->is_unread = !layer->record.value.len; /* the end stays the end */
	*piece = layer->record.value;
	return 0;
}

/* What the first record asks for. */
struct order {
	uint64_t kind, first_number;
	bool has_base;
};

static int read_order(struct order *order, struct error *err)
{
	struct field record;
	if (read_record(&record, err) < 0)
		return -1;
	*order = (struct order){
		.kind = field_get_u64(record.value, IF_KIND),
		.first_number = field_get_u64(record.value, IF_FIRST_NUMBER),
		.has_base = field_get_u64(record.value, IF_HAS_BASE),
	};
	if (record.number != IMAGER_BEGIN || order->kind >= LAYER_KINDS)
		return error_set(err, ERR_INVALID, "the daemon is of another release");
	return 0;
}

static int answer_question(const struct field *question, struct error *err)
{
	scoped(buffer) text = { 0 }, reply = { 0 };
	buffer_add(&text, question->value);
	struct imager_answer answer = { 0 };
	if (question->number == IMAGER_ASK_OWNER)
		answer_owner(buffer_text(&text), &answer);
	else if (answer_type(buffer_text(&text), &answer, err) < 0)
		return -1;
	field_put(&reply, IMAGER_ANSWER, bytes_of(&answer, sizeof(answer)));
	if (fd_write_all(daemon_link, buffer_bytes(&reply)) < 0)
		return error_sys(err, "answer the daemon");
	return 0;
}

/* Answers questions until a record comes that is none. */
static int read_past_questions(struct field *record, struct error *err)
{
	for (;;) {
		if (read_record(record, err) < 0)
			return -1;
		if (record->number != IMAGER_ASK_TYPE && record->number != IMAGER_ASK_OWNER)
			return 0;
		if (answer_question(record, err) < 0)
			return -1;
	}
}

/* Only a container image's layers may be compressed, and only they have numbers that a user knows.
 */
static int add_layer(enum layer_kind kind, uint64_t number, struct layer *layer, struct error *err)
{
	struct byte_source sent = { next_of_layer, layer };
	if (kind != LAYER_OF_OCI)
		return layers_add(kind, &sent, err);
	owned(decompressor) decompressor = decompressor_new(sent);
	struct byte_source archive = decompressor_source(decompressor);
	if (layers_add(kind, &archive, err) < 0)
		return error_wrap(err, "layer %" PRIu64, number);
	return 0;
}

/* Adds layers until the daemon says that there are no more. */
static int add_layers(const struct order *order, struct error *err)
{
	for (uint64_t number = order->first_number;; number++) {
		struct layer layer = { .is_unread = true };
		if (read_past_questions(&layer.record, err) < 0)
			return -1;
		if (layer.record.number == IMAGER_FINISH)
			return 0;
		if (add_layer((enum layer_kind)order->kind, number, &layer, err) < 0)
			return -1;
	}
}

static int open_image(const struct order *order, struct error *err)
{
	if (order->has_base)
		return ext4_open("/" IMAGER_BASE, "/" IMAGER_OUTPUT, err);
	return ext4_create("/" IMAGER_OUTPUT, err);
}

static int make_image(struct error *err)
{
	struct order order;
	if (read_order(&order, err) < 0)
		return -1;
	if (open_image(&order, err) < 0)
		return -1;
	if (names_begin(order.has_base, err) < 0)
		return -1;
	if (order.kind == LAYER_OF_COPIES && copies_begin(err) < 0)
		return -1;
	if (add_layers(&order, err) < 0)
		return -1;
	if (names_finish(err) < 0)
		return -1;
	return ext4_close(err);
}

static void report_success(struct buffer *answer)
{
	for (struct block_range range = { 0 }; delta_next_range(&range);)
		field_put(answer, IMAGER_RANGE, bytes_of(&range, sizeof(range)));
	field_put_text(answer, IMAGER_DONE, "");
}

int main(void)
{
	struct error err;
	if (accept_daemon(&err) < 0) {
		fprintf(stderr, IMAGER_PROGRAM ": %s\n", err.text);
		return 1;
	}
	scoped(buffer) answer = { 0 };
	if (make_image(&err) == 0)
		report_success(&answer);
	else
		field_put_text(&answer, IMAGER_FAILED, err.text);
	bool has_answered = fd_write_all(daemon_link, buffer_bytes(&answer)) == 0;
	_exit(has_answered ? 0 : 1);
}
