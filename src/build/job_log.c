#include "build/job_log.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "base/log.h"

#define LOG_KEPT MIB(1)
#define SAVE_PAUSE 200
/* Each save writes the whole log, so a long log is saved less often. */
#define SAVED_BYTES_PER_MS 512

static void drop_start(struct build_job *job)
{
	size_t dropped = utf8_whole_length(job->log.at, job->log.len - LOG_KEPT);
	for (size_t i = 0; i < dropped; i++)
		job->record.log_lines_lost += job->log.at[i] == '\n';
	job->record.log_offset += (int64_t)dropped;
	buffer_drop(&job->log, dropped);
}

static int add_to_log(void *context, struct bytes text, struct error *err)
{
	struct build_job *job = context;
	buffer_add(&job->log, text);
	for (size_t i = job->log.len - text.len; i < job->log.len; i++)
		if (job->log.at[i] == 0)
			job->log.at[i] = '?';
	if (job->log.len > 2 * LOG_KEPT)
		drop_start(job);
	waitq_wake(&job->changed);
	return 0;
}

struct byte_sink job_log_sink(struct build_job *job)
{
	return (struct byte_sink){ add_to_log, job };
}

void job_log_line(struct build_job *job, const char *format, ...)
{
	char line[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	line[utf8_whole_length((uint8_t *)line, strlen(line))] = 0;
	text_make_printable(line);
	bool is_mid_line = job->log.len && job->log.at[job->log.len - 1] != '\n';
	auto_free char *text = xformat("%s==> %s\n", is_mid_line ? "\n" : "", line);
	add_to_log(job, bytes_of_text(text), NULL);
}

struct bytes job_log_text(const struct build_job *job)
{
	return bytes_of(buffer_text(&job->log), utf8_whole_length(job->log.at, job->log.len));
}

int64_t job_log_end(const struct build_job *job)
{
	return job->record.log_offset + (int64_t)job_log_text(job).len;
}

static int save(const struct build_job *job, struct error *err)
{
	struct db *db = job->parts->db;
	struct build_record position = job->record;
	struct bytes log = job_log_text(job);
	auto_free char *text = xformat("%.*s", (int)log.len, (const char *)log.at);
	text_make_utf8(text);
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, job->record.id, err) < 0 ||
	    build_put_log(db, &position, text, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

void job_log_save(const struct build_job *job)
{
	struct id id;
	struct error err;
	text_copy(id.text, job->record.id);
	if (save(job, &err) < 0)
		log_warning("save the log of %s: %s", id.text, err.text);
}

void job_log_keep_saving(void *context)
{
	struct build_job *job = context;
	int64_t saved = 0;
	do {
		while (job_log_end(job) == saved)
			if (!waitq_wait(&job->changed, NEVER))
				return;
		saved = job_log_end(job);
		job_log_save(job);
	} while (fiber_sleep(SAVE_PAUSE + (int64_t)job->log.len / SAVED_BYTES_PER_MS));
}
