#include "agent/shares/client/invalidator.h"

#include <pthread.h>
#include <utlist.h>

#include "agent/shares/client/kernel.h"
#include "base/alloc.h"

#define STACK_SIZE KIB(128)
/* Dropping a name waits for the calls that are under way in its folder. This one does no more. */
#define NO_NAME "/"

/* Each part is left out if it is zero. */
struct job {
	uint64_t file_id, offset, length;
	uint64_t folder_id;
	char *name;
	int fd;
	struct buffer message;
	struct job *prev, *next;
};

struct worker {
	pthread_mutex_t mutex;
	pthread_cond_t has_jobs;
	struct job *jobs; /* the first stays here until it is done */
	bool is_started;
};

static struct worker in_order = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
static struct worker for_pages = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

static bool drop_file(const struct job *job)
{
	if (!job->file_id)
		return false;
	return kernel_drop_file(job->file_id, (int64_t)job->offset, (int64_t)job->length);
}

static void run(const struct job *job)
{
	bool is_dropped = drop_file(job);
	if (job->name)
		kernel_drop_name(job->folder_id, job->name);
	/* The kernel may be about to make the file of an earlier reply. */
	if (job->file_id && !is_dropped && job->folder_id) {
		kernel_drop_name(job->folder_id, NO_NAME);
		drop_file(job);
	}
	if (job->message.len)
		fd_write_all(job->fd, buffer_bytes(&job->message));
}

static struct job *await_job(struct worker *worker)
{
	pthread_mutex_lock(&worker->mutex);
	while (!worker->jobs)
		pthread_cond_wait(&worker->has_jobs, &worker->mutex);
	struct job *job = worker->jobs;
	pthread_mutex_unlock(&worker->mutex);
	return job;
}

static void finish_job(struct worker *worker, struct job *job)
{
	pthread_mutex_lock(&worker->mutex);
	DL_DELETE(worker->jobs, job);
	pthread_mutex_unlock(&worker->mutex);
	free(job->name);
	buffer_clear(&job->message);
	free(job);
}

static void *work(void *worker)
{
	for (;;) {
		struct job *job = await_job(worker);
		run(job);
		finish_job(worker, job);
	}
	return NULL;
}

/* Without the thread the cache would go stale, so the mount had better fail. */
static void start(struct worker *worker)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_t thread;
	if (pthread_create(&thread, &attributes, work, worker) != 0)
		_exit(1);
	pthread_attr_destroy(&attributes);
	worker->is_started = true;
}

static void submit(struct worker *worker, struct job wanted, struct bytes message)
{
	struct job *job = xzalloc(sizeof(*job));
	*job = wanted;
	buffer_add(&job->message, message);
	if (!worker->is_started)
		start(worker);
	pthread_mutex_lock(&worker->mutex);
	DL_APPEND(worker->jobs, job);
	pthread_mutex_unlock(&worker->mutex);
	pthread_cond_signal(&worker->has_jobs);
}

static bool is_idle(struct worker *worker)
{
	pthread_mutex_lock(&worker->mutex);
	bool has_jobs = worker->jobs;
	pthread_mutex_unlock(&worker->mutex);
	return !has_jobs;
}

void invalidate_name(uint64_t folder_id, const char *name)
{
	struct job job = { .folder_id = folder_id, .name = xstrdup(name) };
	submit(&in_order, job, bytes_of("", 0));
}

void invalidator_await_folder(uint64_t folder_id)
{
	invalidate_name(folder_id, NO_NAME);
}

void invalidate_file(uint64_t id, uint64_t folder_id)
{
	struct job job = { .file_id = id, .folder_id = folder_id };
	submit(&in_order, job, bytes_of("", 0));
}

void invalidator_send(int fd, struct bytes message)
{
	if (is_idle(&in_order))
		fd_write_all(fd, message);
	else
		submit(&in_order, (struct job){ .fd = fd }, message);
}

void invalidate_pages(uint64_t id, uint64_t offset, uint64_t length, struct bytes reply)
{
	submit(&for_pages, (struct job){ id, offset, length, .fd = kernel_device() }, reply);
}
