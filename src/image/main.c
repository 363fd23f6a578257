/* airlock-imager: turns the layers that the daemon sends into a disk image. It runs in a cell that
 * has nothing in it but that image (wire/imager_protocol.h). */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "archive/decompress.h"
#include "base/fd.h"
#include "image/ext4.h"
#include "image/layers.h"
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

/* Adds layers until the daemon says that there are no more. */
static int add_layers(struct error *err)
{
	for (unsigned number = 1;; number++) {
		struct layer layer = { .is_unread = true };
		if (read_record(&layer.record, err) < 0)
			return -1;
		if (layer.record.number == IMAGER_FINISH)
			return 0;
		owned(decompressor) decompressor =
			decompressor_new((struct byte_source){ next_of_layer, &layer });
		struct byte_source archive = decompressor_source(decompressor);
		if (layers_add(&archive, err) < 0)
			return error_wrap(err, "layer %u", number);
	}
}

static int make_image(struct error *err)
{
	if (ext4_create("/" IMAGER_OUTPUT, err) < 0)
		return -1;
	if (add_layers(err) < 0)
		return -1;
	if (layers_finish(err) < 0)
		return -1;
	return ext4_close(err);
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
		field_put_text(&answer, IMAGER_DONE, "");
	else
		field_put_text(&answer, IMAGER_FAILED, err.text);
	bool has_answered = fd_write_all(daemon_link, buffer_bytes(&answer)) == 0;
	_exit(has_answered ? 0 : 1);
}
