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
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, 1) < 0)
		return error_sys(err, "listen");
	daemon_link = accept(listener, NULL, NULL);
	if (daemon_link < 0)
		return error_sys(err, "wait for the daemon");
	return 0;
}

static int read_record(struct field *record, struct error *err)
{
	static uint8_t space[IMAGER_RECORD_MAX];
	struct bytes head = bytes_of(space, FIELD_OVERHEAD);
	uint64_t type, length;
	if (recv(daemon_link, space, head.len, MSG_WAITALL) != FIELD_OVERHEAD ||
	    !bytes_split_uint(&head, 2, &type) || !bytes_split_uint(&head, 4, &length) ||
	    length > sizeof(space) ||
	    (length && recv(daemon_link, space, length, MSG_WAITALL) != (ssize_t)length))
		return error_set(err, ERR_UNAVAILABLE, "the daemon has gone");
	*record = (struct field){ (unsigned)type, bytes_of(space, length) };
	return 0;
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

static int make_image(struct error *err)
{
	if (ext4_create("/" IMAGER_OUTPUT, err) < 0)
		return -1;
	for (unsigned number = 1;; number++) {
		struct layer layer = { .is_unread = true };
		if (read_record(&layer.record, err) < 0)
			return -1;
		if (layer.record.number == IMAGER_FINISH) {
			if (layers_finish(err) < 0)
				return -1;
			return ext4_close(err);
		}
		owned(decompressor) decompressor =
			decompressor_new((struct byte_source){ next_of_layer, &layer });
		struct byte_source archive = decompressor_source(decompressor);
		if (layers_add(&archive, err) < 0)
			return error_wrap(err, "layer %u", number);
	}
}

int main(void)
{
	struct error err;
	if (accept_daemon(&err) < 0)
		return fprintf(stderr, IMAGER_PROGRAM ": %s\n", err.text), 1;
	scoped(buffer) answer = { 0 };
	bool is_done = make_image(&err) == 0;
	field_put_text(&answer, is_done ? IMAGER_DONE : IMAGER_FAILED, is_done ? "" : err.text);
	_exit(fd_write_all(daemon_link, buffer_bytes(&answer)) < 0);
}
