#include "node/local/images.h"

#include "node/machine/machine.h"
#include "node/storage/artifacts.h"
#include "node/storage/derived_image.h"
#include "node/storage/template_files.h"
#include "vmm/driver.h"
#include "wire/imager_protocol.h"

#define IMAGER_MEMORY MIB(1024)
#define ANSWER_MAX KIB(4)
#define START_TIMEOUT SECONDS(30)
#define STALL_TIMEOUT MINUTES(10)
#define DISK_CHECKED_EVERY 100
#define DRAFT_FILE "draft"

struct imager {
	struct machine machine; /* only for its folder and its cell */
	const struct layer_feed *layers;
	struct stream *link;
	struct block_ranges ranges; /* in which the output differs from the base */
	int64_t disk_checked_at;
};

/* The cell must go also when the build has been cancelled, so the interrupt is put off. */
static void imager_clear(struct imager *imager)
{
	bool was_interrupted = fiber_interrupted();
	fiber_clear_interrupt();
	stream_free(imager->link);
	block_ranges_clear(&imager->ranges);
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
	const struct digest *base = imager->layers->base;
	if (base && cell_request_grant(&request, IMAGER_BASE, artifact_path(base->hex).text,
				       GRANT_READ, err) < 0)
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

/* The record's value is valid until the next call. */
static bool await_record(struct imager *imager, struct field *record)
{
	for (;;) {
		struct bytes in = stream_peek(imager->link);
		if (field_next(&in, record)) {
			stream_keep(imager->link, in);
			return true;
		}
		if (in.len > ANSWER_MAX)
			return false;
		struct error ignored;
		if (stream_require(imager->link, deadline_in(STALL_TIMEOUT), &ignored) < 0)
			return false;
	}
}

/* IMAGER_FAILED becomes the error. */
static int read_record(struct imager *imager, struct field *record, struct error *err)
{
	if (!await_record(imager, record))
		return error_set(err, ERR_PRECONDITION,
				 "the layers could not be unpacked within 1 GiB of memory, "
				 "or in time");
	if (record->number != IMAGER_FAILED)
		return 0;
	error_set(err, ERR_INVALID, "%.*s", (int)record->value.len, record->value.at);
	text_make_printable(err->text);
	return -1;
}

static int garbled(struct error *err)
{
	return error_set(err, ERR_INVALID, IMAGER_PROGRAM " has given a bad answer");
}

static int copy_value(const struct field *record, enum imager_record wanted, void *into,
		      size_t size, struct error *err)
{
	if (record->number != wanted || record->value.len != size)
		return garbled(err);
	memcpy(into, record->value.at, size);
	return 0;
}

static int read_result(struct imager *imager, struct error *err)
{
	for (;;) {
		struct field record;
		if (read_record(imager, &record, err) < 0)
			return -1;
		if (record.number == IMAGER_DONE)
			return 0;
		struct block_range range;
		if (copy_value(&record, IMAGER_RANGE, &range, sizeof(range), err) < 0)
			return -1;
		if (!block_ranges_add(&imager->ranges, range))
			return garbled(err);
	}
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
		read_record(imager, &(struct field){ 0 }, err);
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

static int ask(const struct image_draft *draft, enum imager_record question, const char *subject,
	       struct imager_answer *answer, struct error *err)
{
	struct imager *imager = draft->sink.context;
	if (send_record(imager, question, bytes_of_text(subject), err) < 0)
		return -1;
	struct field record;
	if (read_record(imager, &record, err) < 0)
		return -1;
	return copy_value(&record, IMAGER_ANSWER, answer, sizeof(*answer), err);
}

static int send_order(struct imager *imager, struct error *err)
{
	scoped(buffer) order = { 0 };
	field_put_u64(&order, IF_KIND, imager->layers->kind);
	field_put_u64(&order, IF_FIRST_NUMBER, imager->layers->first + 1);
	field_put_u64(&order, IF_HAS_BASE, imager->layers->base != NULL);
	return send_record(imager, IMAGER_BEGIN, buffer_bytes(&order), err);
}

/* An empty record ends each layer. */
static int unpack(struct imager *imager, struct error *err)
{
	const struct layer_feed *layers = imager->layers;
	const struct image_draft draft = { { send_data, imager }, ask };
	if (send_order(imager, err) < 0)
		return -1;
	for (size_t i = layers->first; i < layers->end; i++) {
		if (layers->produce(layers->context, i, &draft, err) < 0)
			return -1;
		if (send_record(imager, IMAGER_DATA, bytes_of("", 0), err) < 0)
			return -1;
	}
	if (send_record(imager, IMAGER_FINISH, bytes_of("", 0), err) < 0)
		return -1;
	return read_result(imager, err);
}

struct store_job {
	const struct imager *imager;
	struct image_report *report;
};

static int store_whole(void *arg, struct error *err)
{
	const struct store_job *job = arg;
	struct path output = output_path(job->imager);
	return artifact_adopt_sparse(output.text, &job->report->digest, &job->report->size_bytes,
				     err);
}

static int store_derived(void *arg, struct error *err)
{
	const struct store_job *job = arg;
	const struct imager *imager = job->imager;
	struct path delta = output_path(imager);
	struct path draft = files_path(&imager->machine.files, DRAFT_FILE);
	const struct derivation derivation = { imager->layers->base, delta.text, &imager->ranges,
					       draft.text };
	return derived_image_store(&derivation, job->report, err);
}

static int try_reflink(void *answer, struct error *err)
{
	*(enum reflinks *)answer = folder_has_reflinks(ARTIFACTS);
	return 0;
}

/* The trial makes files, which a busy file system can hold up. */
static bool has_reflinks(void)
{
	enum reflinks answer = REFLINKS_UNKNOWN;
	fiber_offload(try_reflink, &answer, &(struct error){ 0 });
	return answer == REFLINKS_SUPPORTED;
}

/* Without reflinks, the base and the changed blocks are both copied. */
static int claim_room_to_copy(const struct imager *imager, struct disk_claim *claim,
			      struct error *err)
{
	uint64_t bytes = artifact_size(imager->layers->base->hex) + imager->ranges.bytes;
	return disk_claim_begin(claim, imager->machine.host->capacity.disk_reserve_mib,
				disk_mib_of(bytes), err);
}

static int store(const struct imager *imager, struct image_report *report, struct error *err)
{
	bool has_base = imager->layers->base;
	bool shares_blocks = has_base && has_reflinks();
	scoped(disk_claim) claim = { 0 };
	if (has_base && !shares_blocks && claim_room_to_copy(imager, &claim, err) < 0)
		return -1;
	struct store_job job = { imager, report };
	if (fiber_offload(has_base ? store_derived : store_whole, &job, err) < 0)
		return -1;
	report->own_bytes = shares_blocks ? imager->ranges.bytes : report->size_bytes;
	return 0;
}

int local_make_image(struct host *host, const struct digest *bundle,
		     const struct layer_feed *layers, struct image_report *report,
		     struct error *err)
{
	scoped(imager) imager = { machine_of(host, id_new("imager-").text), layers };
	if (start(&imager, bundle, err) < 0)
		return error_wrap(err, "start " IMAGER_PROGRAM);
	if (unpack(&imager, err) < 0)
		return -1;
	/* The imager must be gone before the digest is taken, or it could still write. */
	if (machine_halt(&imager.machine, err) < 0)
		return -1;
	return store(&imager, report, err);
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
	return has_reflinks();
}
