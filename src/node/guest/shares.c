#include "node/guest/shares.h"

#include <errno.h>

#include "wire/fields.h"

#define AWAIT_TIMEOUT MINUTES(2)
#define REHEARSAL_PATH "/dev/shm" /* it exists, so no folder is left behind */

static int explain_refusal(const struct guest_share *share, struct error *err)
{
	int errnum = err->errnum;
	if (errnum == ENOSYS)
		return error_set(err, ERR_PRECONDITION,
				 "this sandbox's agent is too old for mounts; stop the sandbox and "
				 "start it");
	if (errnum == EBUSY)
		return error_set(err, ERR_CONFLICT, "something else is mounted at %s", share->path);
	if (errnum == ESRCH)
		return error_field(err, "user", "the sandbox has no user '%.200s'", share->owner);
	if (errnum)
		return error_set(err, ERR_PRECONDITION, "mount at %s: %s", share->path,
				 strerror(errnum));
	return error_wrap(err, "mount at %s", share->path);
}

struct guest_stream *guest_share_open(struct guest_link *link, const struct guest_share *share,
				      struct stream *server, struct error *err)
{
	scoped(agent_call) call = { .type = AGENT_OPEN_SHARE };
	field_put_u64(&call.request, AF_SHARE, share->id);
	field_put_text(&call.request, AF_PATH, share->path);
	field_put_u64(&call.request, AF_READ_ONLY, share->is_read_only);
	field_put_u64(&call.request, AF_IS_FOLDER, share->is_folder);
	field_put_u64(&call.request, AF_RECONNECTS, share->reconnects);
	field_put_text(&call.request, AF_USER, share->owner);
	struct guest_stream *stream = guest_stream_open_with(link, &call, server, err);
	if (!stream && call.refused)
		explain_refusal(share, err);
	return stream;
}

int guest_share_await(struct guest_link *link, const struct guest_share *share, struct error *err)
{
	scoped(agent_call) call = { .type = AGENT_AWAIT_SHARE };
	field_put_u64(&call.request, AF_SHARE, share->id);
	if (guest_link_call(link, &call, deadline_in(AWAIT_TIMEOUT), err) < 0)
		return explain_refusal(share, err);
	return 0;
}

int guest_share_flush(struct guest_link *link, uint64_t share_id, struct error *err)
{
	scoped(agent_call) call = { .type = AGENT_AWAIT_SHARE };
	field_put_u64(&call.request, AF_SHARE, share_id);
	field_put_u64(&call.request, AF_FLUSHES, true);
	if (guest_link_call(link, &call, deadline_in(AWAIT_TIMEOUT), err) == 0 || call.refused)
		return 0; /* a share that the guest has ended holds nothing to write */
	return error_wrap(err, "flush a volume");
}

int guest_keep_volumes(struct guest_link *link, const uint64_t *share_ids, size_t count,
		       struct error *err)
{
	scoped(agent_call) call = { .type = AGENT_KEEP_VOLUMES };
	for (size_t i = 0; i < count; i++)
		field_put_u64(&call.request, AF_SHARE, share_ids[i]);
	if (guest_link_call(link, &call, deadline_in(AWAIT_TIMEOUT), err) == 0 || call.refused)
		return 0; /* an agent of 0.1.0 has none */
	return error_wrap(err, "unmount a volume");
}

int guest_rehearse_mount(struct guest_link *link, struct error *err)
{
	static const struct guest_share share = { .id = 1, .path = REHEARSAL_PATH };
	struct stream *ends[2];
	if (stream_pair(ends, AGENT_READ_MAX, err) < 0)
		return -1;
	owned(stream) nobodys_end = ends[1];
	struct guest_stream *stream = guest_share_open(link, &share, ends[0], err);
	if (stream)
		guest_share_await(link, &share, err); /* a real mount will report what is wrong */
	guest_stream_free(stream);
	return guest_keep_volumes(link, NULL, 0, err);
}

struct stream *guest_mount_folder(struct guest_link *link, const struct guest_share *share,
				  struct error *err)
{
	if (!link) {
		guest_not_running(err);
		return NULL;
	}
	owned(guest_link) held = guest_link_hold(link);
	struct stream *ends[2];
	if (stream_pair(ends, AGENT_READ_MAX, err) < 0)
		return NULL;
	owned(stream) clients_end = ends[1];
	struct guest_stream *stream = guest_share_open(held, share, ends[0], err);
	if (!stream || guest_stream_copy_in_background(stream, err) < 0)
		return NULL;
	if (guest_share_await(held, share, err) < 0)
		return NULL;
	return take(clients_end);
}
