#include "share/folder/watches.h"

#include <sys/inotify.h>
#include <uthash.h>

#include "base/alloc.h"

#define EVENTS_OF_NAMES (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)
#define EVENTS_OF_CONTENTS (IN_MODIFY | IN_ATTRIB)
#define BATCH_SIZE KIB(16)
#define BATCHES_MAX 64 /* at a time, so that a busy folder does not keep requests waiting */

struct watched_folder {
	int descriptor;
	uint64_t id;
	UT_hash_handle hh;
};

void folder_watches_open(struct folder_watches *watches)
{
	*watches = (struct folder_watches){ inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
}

/* The analyser takes the bytes of a key for garbage, and loses track of the table's links. */
// NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult,clang-analyzer-unix.Malloc)
static struct watched_folder *find(const struct folder_watches *watches, int descriptor)
{
	struct watched_folder *folder;
	HASH_FIND_INT(watches->folders, &descriptor, folder);
	return folder;
}

static void forget(struct folder_watches *watches, struct watched_folder *folder)
{
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that table
	HASH_DEL(watches->folders, folder);
	free(folder);
}

void folder_watches_clear(struct folder_watches *watches)
{
	while (watches->folders)
		forget(watches, watches->folders);
	strings_clear(&watches->own_names);
	fd_close(&watches->inotify);
}

bool folder_watches_add(struct folder_watches *watches, const char *path, uint64_t id)
{
	int descriptor = inotify_add_watch(watches->inotify, path,
					   EVENTS_OF_NAMES | EVENTS_OF_CONTENTS | IN_ONLYDIR);
	if (descriptor < 0)
		return false;
	if (find(watches, descriptor))
		return true;
	struct watched_folder *folder = xzalloc(sizeof(*folder));
	*folder = (struct watched_folder){ descriptor, id };
	HASH_ADD_INT(watches->folders, descriptor, folder);
	return true;
}
// NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult,clang-analyzer-unix.Malloc)

static void report_event(struct folder_watches *watches, const struct inotify_event *event,
			 struct tree *tree)
{
	if (event->mask & IN_Q_OVERFLOW)
		tree->has_everything_changed = true;
	struct watched_folder *folder = find(watches, event->wd);
	if (!folder)
		return;
	if (event->mask & IN_IGNORED)
		forget(watches, folder);
	else if (!event->len)
		tree_report_file(tree, folder->id);
	else if (strings_contain(&watches->own_names, event->name))
		return;
	else if (event->mask & EVENTS_OF_NAMES)
		tree_report_name(tree, folder->id, event->name);
	else
		tree_report_contents(tree, folder->id, event->name);
}

void folder_watches_report(struct folder_watches *watches, struct tree *tree)
{
	_Alignas(struct inotify_event) char batch[BATCH_SIZE];
	for (int batches = 0; batches < BATCHES_MAX; batches++) {
		ssize_t size = read(watches->inotify, batch, sizeof(batch));
		if (size <= 0)
			break;
		for (const char *at = batch; at < batch + size;) {
			const struct inotify_event *event = (const void *)at;
			report_event(watches, event, tree);
			at += sizeof(*event) + event->len;
		}
	}
	strings_clear(&watches->own_names);
}
