#include "node/local/images.h"

#include "node/machine/machine.h"
#include "node/storage/artifacts.h"
#include "node/storage/template_files.h"
#include "vmm/driver.h"
#include "wire/imager_protocol.h"

#define IMAGER_MEMORY MIB(1024)
#define ANSWER_MAX KIB(4)
#define START_TIMEOUT SECONDS(30)
#define STALL_TIMEOUT MINUTES(10)
#define DISK_CHECKED_EVERY 100

struct imager {
	struct machine machine; /* only for its folder and its cell */
	struct stream *link;
	int64_t disk_checked_at;
};

/* The cell must go also when the build has been cancelled, so the interrupt is put off. */
static void imager_clear(struct imager *imager)
{
	bool was_interrupted = fiber_interrupted();
	fiber_clear_interrupt();
	stream_free(imager->link);
	machine_discard(&imager->machine);
	if (was_interrupted)
		fiber_interrupt(fiber_self());
}

static struct path output_path(const struct imager *imager)
{
	return files_path(&imager->machine.files, IMAGER_OUTPUT);
}

static int create_output(const struct imager *imager, struct error *err)
{
	if (folder_ensure(AT_FDCWD, imager->machine.files.folder, 0700, err) < 0)
		return -1;
	struct path output = output_path(imager);
	auto_fd int image = open(output.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (image < 0 || ftruncate(image, (off_t)IMAGE_BYTES_MAX) < 0)
		return error_sys(err, "create %s", output.text);
	return 0;
}

static int start_cell(struct imager *imager, const struct digest *bundle, struct error *err)
{
	const struct cell_limits limits = {
		.cpu_percent = 100,
		.memory_bytes = IMAGER_MEMORY,
		.file_bytes = IMAGE_BYTES_MAX,
	};
	scoped(strings) argv = { 0 };
	strings_add(&argv, "/lib/" IMAGER_PROGRAM);
	scoped(packet) request = { 0 };
	cell_request_init(&request, imager->machine.id, &limits, &argv);
	struct path lib = artifact_path(bundle->hex);
	if (cell_request_grant(&request, "lib", lib.text, GRANT_EXECUTE, err) < 0)
		return -1;
	struct path output = output_path(imager);
	if (cell_request_grant(&request, IMAGER_OUTPUT, output.text, GRANT_WRITE, err) < 0)
		return -1;
	return cells_start(imager->machine.host->cells, &request, err);
}

static int start(struct imager *imager, const struct digest *bundle, struct error *err)
{
	if (create_output(imager, err) < 0)
		return -1;
	if (start_cell(imager, bundle, err) < 0)
		return -1;
	auto_fd int pidfd = -1, run_dir = -1;
	if (cells_open(imager->machine.host->cells, imager->machine.id, &pidfd, &run_dir, err) < 0)
		return -1;
	struct vm process = { .pidfd = pidfd, .run_dir = run_dir };
	imager->link = vm_dial(&process, IMAGER_SOCKET, deadline_in(START_TIMEOUT), err);
	return imager->link ? 0 : -1;
}

static bool await_answer(struct imager *imager, struct field *answer)
{
	for (;;) {
		struct bytes in = stream_peek(imager->link);
		if (field_next(&in, answer))
			return true;
		if (in.len > ANSWER_MAX)
			return false;
		struct error ignored;
		if (stream_require(imager->link, deadline_in(STALL_TIMEOUT), &ignored) < 0)
			return false;
	}
}

static int read_answer(struct imager *imager, struct error *err)
{
	struct field answer;
	if (!await_answer(imager, &answer))
		return error_set(err, ERR_PRECONDITION,
				 "the layers could not be unpacked within 1 GiB of memory, "
				 "or in time");
	if (answer.number == IMAGER_DONE)
		return 0;
	error_set(err, ERR_INVALID, "%.*s", (int)answer.value.len, answer.value.at);
	text_make_printable(err->text);
	return -1;
}

static int send_record(struct imager *imager, enum imager_record type, struct bytes value,
		       struct error *err)
{
	scoped(buffer) record = { 0 };
	field_put(&record, type, value);
	if (stream_write(imager->link, buffer_bytes(&record), deadline_in(STALL_TIMEOUT), err) == 0)
		return 0;
	/* An imager that has stopped reading has said why. */
	if (err->kind != ERR_TIMEOUT)
		read_answer(imager, err);
	return -1;
}

static int check_disk(struct imager *imager, struct error *err)
{
	if (now_ms() - imager->disk_checked_at <= DISK_CHECKED_EVERY)
		return 0;
	imager->disk_checked_at = now_ms();
	return disk_check(imager->machine.host->capacity.disk_reserve_mib, 0, err);
}

static int send_data(void *context, struct bytes data, struct error *err)
{
	struct imager *imager = context;
	while (data.len) {
		if (check_disk(imager, err) < 0)
			return -1;
		struct bytes piece;
		bytes_split(&data, lesser(data.len, IMAGER_RECORD_MAX), &piece);
		if (send_record(imager, IMAGER_DATA, piece, err) < 0)
			return -1;
	}
	return 0;
}

/* An empty record ends each layer. */
static int unpack(struct imager *imager, const struct layer_feed *layers, struct error *err)
{
	const struct byte_sink sink = { send_data, imager };
	for (size_t i = 0; i < layers->count; i++) {
		if (layers->produce(layers->context, i, &sink, err) < 0)
			return -1;
		if (send_record(imager, IMAGER_DATA, bytes_of("", 0), err) < 0)
			return -1;
	}
	if (send_record(imager, IMAGER_FINISH, bytes_of("", 0), err) < 0)
		return -1;
	return read_answer(imager, err);
}

struct store_job {
	const char *path;
	struct image_report *report;
};

static int store_image(void *arg, struct error *err)
{
	const struct store_job *job = arg;
	return artifact_adopt_sparse(job->path, &job->report->digest, &job->report->size_bytes,
				     err);
}

int local_make_image(struct host *host, const struct digest *bundle,
		     const struct layer_feed *layers, struct image_report *report,
		     struct error *err)
{
	scoped(imager) imager = { .machine = machine_of(host, id_new("imager-").text) };
	if (start(&imager, bundle, err) < 0)
		return error_wrap(err, "start " IMAGER_PROGRAM);
	if (unpack(&imager, layers, err) < 0)
		return -1;
	/* The imager must be gone before the digest is taken, or it could still write. */
	if (machine_halt(&imager.machine, err) < 0)
		return -1;
	struct path output = output_path(&imager);
	return fiber_offload(store_image, &(struct store_job){ output.text, report }, err);
}

static int remove_artifact(void *digest, struct error *err)
{
	return tree_remove(AT_FDCWD, artifact_path(digest).text, err);
}

int local_drop_image(const char *digest, struct error *err)
{
	if (templates_discard_of_image(digest, err) < 0)
		return -1;
	return fiber_offload(remove_artifact, (void *)digest, err);
}

bool local_images_share_blocks(struct node *node)
{
	return folder_has_reflinks(ARTIFACTS) == REFLINKS_SUPPORTED;
}
