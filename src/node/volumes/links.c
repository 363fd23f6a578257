#include "node/volumes/links.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/task.h"
#include "node/guest/shares.h"

#define PARK_TIMEOUT SECONDS(5)
#define HEALTHY_AFTER SECONDS(10)
#define FIRST_RETRY_WAIT 50
#define RETRY_WAIT_MAX SECONDS(5)

struct volume_link {
	struct volume_links *all;
	struct volume_mount mount;
	struct guest_share share;
	struct guest_stream *stream; /* until it is copied */
	struct task copier;
	bool is_ending;
	struct volume_link *prev, *next;
};

static int connect_link(struct volume_link *link, struct error *err)
{
	const struct volume_links *all = link->all;
	struct stream *server =
		volume_servers_connect(all->servers, all->sandbox, &link->mount, err);
	if (!server)
		return -1;
	link->stream = guest_share_open(all->guest, &link->share, server, err);
	return link->stream ? 0 : -1;
}

/* A guest that breaks its link on purpose gets a new one only every few seconds. */
static void copy_and_reconnect(void *arg)
{
	struct volume_link *link = arg;
	for (int64_t wait = FIRST_RETRY_WAIT;; wait = lesser(2 * wait, RETRY_WAIT_MAX)) {
		int64_t began = now_ms();
		if (link->stream)
			guest_stream_copy(take(link->stream));
		if (now_ms() - began > HEALTHY_AFTER)
			wait = FIRST_RETRY_WAIT;
		if (link->is_ending || link->all->guest->vmm->exited || !fiber_sleep(wait))
			return;
		struct error err;
		if (link->is_ending || connect_link(link, &err) == 0)
			continue;
		if (wait < RETRY_WAIT_MAX && !fiber_interrupted())
			log_warning("%s: %s", link->all->sandbox, err.text);
	}
}

static void remove_link(struct volume_links *all, struct volume_link *link)
{
	link->is_ending = true;
	task_clear(&link->copier);
	guest_stream_free(link->stream);
	DL_DELETE(all->links, link);
	free(link);
}

static int open_link(struct volume_link *link, struct error *err)
{
	if (connect_link(link, err) < 0)
		return -1;
	if (task_start(&link->copier, copy_and_reconnect, link, err) < 0)
		return -1;
	return guest_share_await(link->all->guest, &link->share, err);
}

static int add_link(struct volume_links *all, const struct volume_mount *mount, struct error *err)
{
	struct volume_link *link = xzalloc(sizeof(*link));
	*link = (struct volume_link){ all, *mount };
	link->share = (struct guest_share){
		.id = share_id_of(mount),
		.path = link->mount.path,
		.is_read_only = mount->volume.is_read_only,
	};
	DL_APPEND(all->links, link);
	if (open_link(link, err) == 0)
		return 0;
	remove_link(all, link);
	all->guest_may_have_others = true;
	return -1;
}

static bool has_link(const struct volume_links *all, uint64_t share_id)
{
	for (const struct volume_link *link = all->links; link; link = link->next)
		if (link->share.id == share_id)
			return true;
	return false;
}

static bool is_among(uint64_t id, const uint64_t *ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (ids[i] == id)
			return true;
	return false;
}

static int remove_others(struct volume_links *all, const uint64_t *ids, size_t count,
			 struct error *err)
{
	for (struct volume_link *link = all->links, *next; link; link = next) {
		next = link->next;
		if (is_among(link->share.id, ids, count))
			continue;
		if (guest_share_flush(all->guest, link->share.id, err) < 0)
			log_warning("%s: %s", all->sandbox, err->text);
		remove_link(all, link);
		all->guest_may_have_others = true;
	}
	if (all->guest_may_have_others && guest_keep_volumes(all->guest, ids, count, err) < 0)
		return -1;
	all->guest_may_have_others = false;
	return 0;
}

int volume_links_set(struct volume_links *all, const struct volume_mounts *mounts,
		     struct error *err)
{
	HOLD_SEMAPHORE(&all->changing);
	uint64_t ids[COUNT(mounts->items)];
	for (size_t i = 0; i < mounts->count; i++)
		ids[i] = share_id_of(&mounts->items[i]);
	if (remove_others(all, ids, mounts->count, err) < 0)
		return -1;
	for (size_t i = 0; i < mounts->count; i++)
		if (!has_link(all, ids[i]) && add_link(all, &mounts->items[i], err) < 0)
			return -1;
	all->is_parked = false;
	return 0;
}

int volume_links_flush(struct volume_links *all, struct error *err)
{
	HOLD_SEMAPHORE(&all->changing);
	for (const struct volume_link *link = all->links; link; link = link->next)
		if (guest_share_flush(all->guest, link->share.id, err) < 0)
			return -1;
	return 0;
}

void volume_links_park(struct volume_links *all)
{
	HOLD_SEMAPHORE(&all->changing);
	for (struct volume_link *link = all->links; link; link = link->next) {
		link->is_ending = true;
		volume_servers_park(all->sandbox, link->share.id);
		all->is_parked = true;
	}
	int64_t deadline = deadline_in(PARK_TIMEOUT);
	while (all->links) {
		task_await(&all->links->copier, deadline);
		remove_link(all, all->links);
	}
}

void volume_links_close(struct volume_links *all)
{
	HOLD_SEMAPHORE(&all->changing);
	while (all->links)
		remove_link(all, all->links);
}
