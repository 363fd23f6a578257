/* What changes among a sandbox's files: tracked by the guest for later, or watched as it happens.
 */
#pragma once

#include "control/sessions/attachment.h"
#include "control/sessions/file_link.h"

/* The texts last until the link is next used. */
struct file_change {
	const char *path, *root; /* a tracked path is relative to its root */
	unsigned kinds;          /* a set of change_kind */
	int64_t time_ms;
	struct bytes entry; /* for file_info_read, on a detailed link and if the file is there */
};

struct tracking_request {
	struct strings roots, includes, excludes;
	bool default_excludes;
};

void tracking_request_clear(struct tracking_request *request);

struct tracking_status {
	int64_t started_ms, retained_ms; /* 0 if nothing is tracked */
	uint64_t cursor;
	bool overflowed;
};

int changes_track(struct file_link *link, const struct tracking_request *request,
		  struct tracking_status *status, struct error *err);
int changes_untrack(struct file_link *link, struct error *err);

/* Those since a time, or after a cursor; 0 is no bound. */
struct changes_query {
	int64_t since_ms;
	uint64_t cursor;
	void (*visit)(void *context, const struct file_change *);
	void *context;
};

int changes_list(struct file_link *link, const struct changes_query *query,
		 struct tracking_status *status, struct error *err);

/* A watch neither wakes its sandbox nor keeps it awake. Set the first two. */
struct file_watch {
	struct connections *connections;
	struct attachment *attachment;
	struct file_link link;
};

int file_watch_start(struct file_watch *watch, struct error *err);
void file_watch_clear(struct file_watch *watch);

enum watch_event {
	WATCH_FAILED = -1,
	WATCH_QUIET,
	WATCH_CHANGE,
	WATCH_RESTARTED,
	WATCH_ENDED,
	WATCH_MARK
};

/* A watch on a link of one's own. A mark comes back after every change that was made before it. */
int changes_watch(struct file_link *link, const char *path, bool is_recursive, struct error *err);
void changes_mark(struct file_link *link);
enum watch_event changes_next(struct file_link *link, int64_t deadline, struct file_change *change,
			      struct error *err);

/* Waits some seconds. After a suspend it starts again, and may have missed changes. */
enum watch_event file_watch_next(struct file_watch *watch, struct file_change *change,
				 struct error *err);
