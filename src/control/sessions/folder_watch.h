/* A watch of one folder in a guest, on a link of its own. It sees every file, as root would, and
 * neither wakes its sandbox nor keeps it awake. */
#pragma once

#include "control/sessions/file_changes.h"
#include "control/sessions/guest_files.h"

struct folder_watch_spec {
	struct path path; /* a relative one starts at the user's home */
	struct path user;
	bool is_recursive;
	bool shows_entries; /* a change comes with a description of its file */
};

/* Set `spec`. It must stay where it is while it is open. */
struct folder_watch {
	struct folder_watch_spec spec;
	struct file_link link;
};

/* Makes the spec's path absolute. */
int folder_watch_open(struct folder_watch *watch, struct connections *connections,
		      const struct caller *caller, const char *sandbox_id, struct error *err);
void folder_watch_clear(struct folder_watch *watch); /* it may be opened again */

/* As changes_next, but changes that the guest has missed are a failure. */
enum watch_event folder_watch_next(struct folder_watch *watch, int64_t deadline,
				   struct file_change *change, struct error *err);

struct folder_change {
	const char *name;              /* relative to the folder, which is "." itself */
	unsigned kinds;                /* a set of change_kind */
	const struct file_info *entry; /* may be NULL */
};

/* It must not wait. */
typedef void folder_change_visitor(void *context, const struct folder_change *change);

void folder_watch_describe(const struct folder_watch *watch, const struct file_change *change,
			   folder_change_visitor *visit, void *context);
