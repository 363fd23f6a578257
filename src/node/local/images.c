/* The local node's images. Layers are hostile, so they are unpacked in a cell, and what comes out
 * is only ever read by a guest. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "node/local/local_private.h"
#include "node/storage/artifacts.h"
#include "vmm/driver.h"
#include "wire/imager_protocol.h"

#define IMAGER_MEMORY MIB(1024)
#define START_TIMEOUT SECONDS(30)
#define STALL_TIMEOUT MINUTES(10)
#define DISK_CHECKED_EVERY 100

struct imager {
	struct local_node *local;
	struct machine machine; /* only its folder and its cell */
	struct stream *link;
	int64_t disk_checked_at;
};

static void imager_clear(struct imager *imager)
{
	struct error err;
	bool was_interrupted = fiber_interrupted();
	fiber_clear_interrupt();
	stream_free(imager->link);
	if (machine_destroy(&imager->machine, &err) < 0)
		log_error("%s: %s", imager->machine.id, err.text);
	if (was_interrupted)
		fiber_interrupt(fiber_self());
}

static int start_cell(struct imager *imager, const char *output, struct error *err)
{
	struct path bundle = artifact_path(imager->local->imager.hex);
	scoped(strings) argv = { 0 };
	scoped(packet) request = { 0 };
	strings_add(&argv, "/lib/" IMAGER_PROGRAM);
	cell_request_init(&request, imager->machine.id,
			  &(struct cell_limits){ 100, IMAGER_MEMORY, IMAGE_BYTES_MAX }, &argv);
	if (cell_request_grant(&request, "lib", bundle.text, GRANT_EXECUTE, err) < 0 ||
	    cell_request_grant(&request, IMAGER_OUTPUT, output, GRANT_WRITE, err) < 0)
		return -1;
	return cells_start(imager->local->host.cells, &request, err);
}

static int start(struct imager *imager, const char *output, struct error *err)
{
	if (folder_ensure(AT_FDCWD, imager->machine.files.folder, 0700, err) < 0)
		return -1;
	auto_fd int image = open(output, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600), process = -1,
		    run = -1;
	if (image < 0 || ftruncate(image, (off_t)IMAGE_BYTES_MAX) < 0)
		return error_sys(err, "create %s", output);
	if (start_cell(imager, output, err) < 0 ||
	    cells_open(imager->local->host.cells, imager->machine.id, &process, &run, err) < 0)
		return -1;
	imager->link = vm_dial(&(struct vm){ .pidfd = process, .run_dir = run }, IMAGER_SOCKET,
			       deadline_in(START_TIMEOUT), err);
	return imager->link ? 0 : -1;
}

static int read_answer(struct imager *imager, struct error *err)
{
	struct field answer;
	for (struct bytes in; in = stream_peek(imager->link), !field_next(&in, &answer);)
		if (in.len > KIB(4) ||
		    stream_require(imager->link, deadline_in(STALL_TIMEOUT), err) < 0)
			return error_set(err, ERR_PRECONDITION,
					 "the layers could not be unpacked within 1 GiB of memory, "
					 "or in time");
	if (answer.number == IMAGER_DONE)
		return 0;
	error_set(err, ERR_INVALID, "%.*s", (int)answer.value.len, answer.value.at);
	text_make_printable(err->text);
	return -1;
}

/* An imager that stops reading has said why. */
static int send_record(struct imager *imager, enum imager_record type, struct bytes value,
		       struct error *err)
{
	scoped(buffer) record = { 0 };
	field_put(&record, type, value);
	if (stream_write(imager->link, buffer_bytes(&record), deadline_in(STALL_TIMEOUT), err) == 0)
		return 0;
	if (err->kind != ERR_TIMEOUT)
		read_answer(imager, err);
	return -1;
}

static int put_data(void *context, struct bytes data, struct error *err)
{
	struct imager *imager = context;
	for (struct bytes piece; data.len;) {
		if (now_ms() - imager->disk_checked_at > DISK_CHECKED_EVERY) {
			imager->disk_checked_at = now_ms();
			if (disk_check(imager->local->capacity.disk_reserve_mib, 0, err) < 0)
				return -1;
		}
		bytes_split(&data, lesser(data.len, IMAGER_RECORD_MAX), &piece);
		if (send_record(imager, IMAGER_DATA, piece, err) < 0)
			return -1;
	}
	return 0;
}

struct adoption {
	const char *path;
	struct image_report *report;
};

static int adopt(void *arg, struct error *err)
{
	const struct adoption *job = arg;
	return artifact_adopt_sparse(job->path, &job->report->digest, &job->report->size_bytes,
				     err);
}

int local_make_image(struct node *node, const struct layer_feed *layers,
		     struct image_report *report, struct error *err)
{
	struct local_node *local = local_of(node);
	local_await_platform(local); /* whose sweep would take a new image for an old one */
	scoped(imager) imager = { local, machine_of(&local->host, id_new("imager-").text) };
	struct path output = files_path(&imager.machine.files, IMAGER_OUTPUT);
	if (start(&imager, output.text, err) < 0)
		return error_wrap(err, "start " IMAGER_PROGRAM);
	for (size_t i = 0; i < layers->count; i++)
		if (layers->produce(layers->context, i, &(struct byte_sink){ put_data, &imager },
				    err) < 0 ||
		    send_record(&imager, IMAGER_DATA, bytes_of("", 0), err) < 0)
			return -1;
	if (send_record(&imager, IMAGER_FINISH, bytes_of("", 0), err) < 0 ||
	    read_answer(&imager, err) < 0 || machine_halt(&imager.machine, err) < 0)
		return -1;
	return fiber_offload(adopt, &(struct adoption){ output.text, report }, err);
}

static int remove_artifact(void *digest, struct error *err)
{
	return tree_remove(AT_FDCWD, artifact_path(digest).text, err);
}

int local_drop_image(struct node *node, const char *digest, struct error *err)
{
	local_await_platform(local_of(node));
	if (template_cache_forget_image(digest, err) < 0)
		return -1;
	return fiber_offload(remove_artifact, (void *)digest, err);
}
