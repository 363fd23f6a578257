#include "node/storage/checksums.h"

#include <errno.h>
#include <inttypes.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/json.h"
#include "base/parallel.h"
#include "node/storage/file_sums.h"

#define FORMAT 2 /* file_sums.h defines the formats */
#define FILES_MAX 4

/* The files of one folder, which are summed side by side so that their syncs share a commit. */
struct summing {
	int dir;
	int64_t format;
	bool syncs, reads_all;
	const struct summed_file *files;
	size_t count, begun;
	struct {
		char hex[17];
		int errnum; /* or 0 */
	} results[FILES_MAX];
};

struct file_job {
	const struct summing *summing;
	const char *name;
	int fd;
	struct extents extents;
	uint64_t sum;
};

static void file_job_clear(struct file_job *job)
{
	fd_close(&job->fd);
	extents_clear(&job->extents);
}

/* Returns -1 with errno set. */
static int compute_sum(struct file_job *job)
{
	if (job->summing->format == 1)
		return file_sum_of_format_1(job->fd, &job->sum);
	if (!job->extents.are_known)
		return file_sum(job->fd, &job->sum);
	struct path cache = path_of("%s" SUMS_SUFFIX, job->name);
	return file_sum_cached(job->fd, &job->extents, job->summing->dir, cache.text, &job->sum);
}

static int sum_and_sync(void *arg, struct error *err)
{
	struct file_job *job = arg;
	/* Write-back starts first, so that the disk works while the sum is computed. */
	if (job->summing->syncs && sync_file_range(job->fd, 0, 0, SYNC_FILE_RANGE_WRITE) < 0)
		return error_sys(err, "write");
	if (compute_sum(job) < 0)
		return error_sys(err, "read");
	if (job->summing->syncs && fsync(job->fd) < 0)
		return error_sys(err, "sync");
	return 0;
}

static bool uses_cache(const struct summing *summing, const char *name)
{
	if (summing->format == 1 || summing->reads_all)
		return false;
	return text_among(name, STRINGS(VM_DISK, VM_MEMORY));
}

static int sum_file(struct summing *summing, size_t index, struct error *err)
{
	const struct summed_file *file = &summing->files[index];
	scoped(file_job) job = { .summing = summing, .name = file->name };
	job.fd = openat(summing->dir, file->name_now, O_RDONLY | O_CLOEXEC);
	if (job.fd < 0)
		return error_sys(err, "open");
	if (uses_cache(summing, file->name))
		extents_find(job.fd, &job.extents);
	if (fiber_offload(sum_and_sync, &job, err) < 0)
		return -1;
	text_print(summing->results[index].hex, "%016" PRIx64, job.sum);
	return 0;
}

static enum parallel_step sum_next_file(void *context, struct error *err)
{
	struct summing *summing = context;
	if (summing->begun == summing->count)
		return PARALLEL_NONE_LEFT;
	size_t index = summing->begun++;
	if (sum_file(summing, index, err) < 0)
		summing->results[index].errnum = err->errnum;
	return PARALLEL_STEP_DONE;
}

struct record_job {
	int dir;
	struct bytes text;
};

static int write_record(void *arg, struct error *err)
{
	const struct record_job *job = arg;
	return file_replace(job->dir, CHECKSUMS_FILE, job->text, 0444, err);
}

int checksums_write(const char *folder, const struct summed_file *files, size_t count,
		    struct error *err)
{
	if (count > FILES_MAX)
		return error_set(err, ERR_INTERNAL, "too many files to sum");
	auto_fd int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return error_sys(err, "open %s", folder);
	struct summing summing = { dir, FORMAT, .syncs = true, .files = files, .count = count };
	if (parallel_run(count, sum_next_file, &summing, err) < 0)
		return -1;

	json_auto_t *sums = json_object();
	for (size_t i = 0; i < count; i++) {
		errno = summing.results[i].errnum;
		if (errno)
			return error_sys(err, "save %s", files[i].name);
		json_object_set_new(sums, files[i].name, json_string(summing.results[i].hex));
	}
	json_auto_t *whole = json_pack("{si sO}", "format", FORMAT, "files", sums);
	scoped(buffer) text = { 0 };
	json_write(whole, &text);
	return fiber_offload(write_record, &(struct record_job){ dir, buffer_bytes(&text) }, err);
}

static int damaged(const char *name, struct error *err)
{
	return error_set(err, ERR_PRECONDITION, "its file '%s' is damaged or missing", name);
}

static int compare(const struct summing *summing, const json_t *sums, struct error *err)
{
	for (size_t i = 0; i < summing->count; i++) {
		const char *name = summing->files[i].name;
		errno = summing->results[i].errnum;
		if (errno == ENOENT || errno == EIO)
			return damaged(name, err);
		if (errno)
			return error_sys(err, "read %s", name);
		if (!text_equal(summing->results[i].hex, json_get_text(sums, name)))
			return damaged(name, err);
	}
	return 0;
}

struct record {
	const char *folder;
	json_t *json;
};

static void record_clear(struct record *record)
{
	json_decref(record->json);
}

static int read_record(void *arg, struct error *err)
{
	struct record *record = arg;
	record->json = json_read_file(path_of("%s/" CHECKSUMS_FILE, record->folder).text, err);
	if (!record->json && err->kind == ERR_CAPACITY)
		return -1;
	int64_t format = json_get_int(record->json, "format");
	if (format > FORMAT)
		return error_set(err, ERR_PRECONDITION, "it is from a newer release of Airlock");
	size_t count = json_object_size(json_object_get(record->json, "files"));
	if (format < 1 || !count || count > FILES_MAX)
		return damaged(CHECKSUMS_FILE, err);
	return 0;
}

static int verify(const char *folder, bool reads_all, struct error *err)
{
	scoped(record) record = { folder };
	if (fiber_offload(read_record, &record, err) < 0)
		return -1;
	auto_fd int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return error_sys(err, "open %s", folder);

	struct summed_file files[FILES_MAX];
	struct summing summing = { dir, json_get_int(record.json, "format"), .reads_all = reads_all,
				   .files = files };
	json_t *sums = json_object_get(record.json, "files");
	const char *name;
	json_t *expected;
	json_object_foreach(sums, name, expected)
		files[summing.count++] = (struct summed_file){ name, name };
	if (parallel_run(summing.count, sum_next_file, &summing, err) < 0)
		return -1;
	return compare(&summing, sums, err);
}

int checksums_verify(const char *folder, struct error *err)
{
	return verify(folder, false, err);
}

int checksums_verify_by_reading(const char *folder, struct error *err)
{
	return verify(folder, true, err);
}
