#include "agent/shares/shares.h"

#include <signal.h>
#include <sys/socket.h>
#include <utlist.h>

#include "agent/link.h"
#include "agent/loop.h"
#include "agent/shares/client/client.h"
#include "agent/system/init.h"
#include "base/alloc.h"

struct share {
	uint64_t id;
	char *path;
	bool is_folder, is_leaving;
	pid_t client;
	struct source control;
	uint32_t await_tag;
	struct share *prev, *next;
};

static struct share *shares;
static uint32_t keep_tag; /* it is answered once no share is leaving */

static struct share *find(uint64_t id)
{
	for (struct share *share = shares; share; share = share->next)
		if (share->id == id && !share->is_leaving)
			return share;
	return NULL;
}

static struct share *find_at(const char *path)
{
	for (struct share *share = shares; share; share = share->next)
		if (text_equal(share->path, path))
			return share;
	return NULL;
}

static void answer_keep_if_done(void)
{
	for (const struct share *share = shares; share; share = share->next)
		if (share->is_leaving)
			return;
	link_reply(keep_tag, NULL);
	keep_tag = 0;
}

static void forget(struct share *share)
{
	link_fail(share->await_tag, STEP_OTHER, ENOTCONN);
	loop_close(&share->control);
	DL_DELETE(shares, share);
	free(share->path);
	free(share);
	answer_keep_if_done();
}

static void on_control(struct source *control)
{
	struct share *share = container_of(control, struct share, control);
	scoped(packet) packet = { 0 };
	if (packet_receive(control->fd, &packet) < 0) {
		if (errno != EAGAIN)
			forget(share);
		return;
	}
	struct bytes fields = buffer_bytes(&packet.fields);
	if (field_get_u64(fields, CF_AWAIT) != share->await_tag)
		return;
	int errnum = (int)field_get_u64(fields, CF_ERRNO);
	if (errnum)
		link_fail(share->await_tag, STEP_OTHER, errnum);
	else
		link_reply(share->await_tag, NULL);
	share->await_tag = 0;
	if (errnum)
		forget(share);
}

/* A new share replaces a local folder, whose client may have gone long ago. The next mount removes
 * the dead one. */
static int make_room_at(const char *path, struct bytes request)
{
	struct share *other = find_at(path);
	if (!other)
		return 0;
	if (!other->is_folder || field_get_u64(request, AF_RECONNECTS))
		return fail_with(EBUSY);
	kill(other->client, SIGKILL);
	forget(other);
	return 0;
}

static struct share *start(struct bytes request)
{
	const char *path = field_get_text(request, AF_PATH) ?: "";
	int ends[2];
	if (make_room_at(path, request) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return NULL;
	auto_fd int ours = ends[0], its = ends[1];
	pid_t pid = fork_beside_agent();
	if (pid < 0)
		return NULL;
	if (pid == 0)
		share_client_run(its, request);

	struct share *share = xzalloc(sizeof(*share));
	*share = (struct share){
		.id = field_get_u64(request, AF_SHARE),
		.path = xstrdup(path),
		.is_folder = field_get_u64(request, AF_IS_FOLDER),
		.client = pid,
		.control = { fd_take(&ours), on_control },
	};
	loop_want(&share->control, EPOLLIN);
	DL_APPEND(shares, share);
	return share;
}

int shares_connect(struct bytes request, int fds[CONNECTION_FDS])
{
	scoped(packet) packet = { 0 };
	field_put_u64(&packet.fields, CF_CONNECT, true);
	for (int i = 0; i < CONNECTION_FDS; i++)
		packet_add_fd(&packet, fd_take(&fds[i]));
	struct share *share = find(field_get_u64(request, AF_SHARE));
	if (!share)
		share = start(request);
	return share ? packet_send(share->control.fd, &packet) : -1;
}

void shares_await(uint32_t tag, struct bytes request)
{
	struct share *share = find(field_get_u64(request, AF_SHARE));
	scoped(packet) packet = { 0 };
	field_put_u64(&packet.fields, CF_AWAIT, tag);
	field_put_u64(&packet.fields, CF_FLUSHES, field_get_u64(request, AF_FLUSHES));
	if (!share || packet_send(share->control.fd, &packet) < 0) {
		link_fail(tag, STEP_OTHER, ENOTCONN);
		return;
	}
	link_fail(share->await_tag, STEP_OTHER, ECANCELED);
	share->await_tag = tag;
}

void shares_keep_volumes(uint32_t tag, struct bytes request)
{
	for (struct share *share = shares; share; share = share->next) {
		if (share->is_folder || fields_have_u64(request, AF_SHARE, share->id))
			continue;
		share->is_leaving = true;
		shutdown(share->control.fd, SHUT_WR);
	}
	keep_tag = tag;
	answer_keep_if_done();
}

void shares_forget_requests(void)
{
	keep_tag = 0;
	for (struct share *share = shares; share; share = share->next)
		share->await_tag = 0;
}

bool shares_have_volumes(void)
{
	for (const struct share *share = shares; share; share = share->next)
		if (!share->is_folder)
			return true;
	return false;
}
