#include "control/sessions/broadcast.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/fiber.h"

#define LISTENERS_MAX 16
#define TAKE_OVER_TIMEOUT SECONDS(10)

struct broadcasts {
	struct sessions *sessions;
	struct broadcast *open;
};

struct broadcast {
	struct broadcasts *owner;
	char sandbox_id[ID_SIZE], session_id[ID_SIZE];
	struct secret token;
	enum { OPENING, STREAMING, CLOSING, OVER } state;
	struct error failure; /* why it is over */
	struct fiber *fiber;
	uint32_t pid;
	bool is_terminal;

	struct process_output batch;
	uint64_t batch_number;
	struct listener *listeners;
	struct waitq changed;
	struct broadcast *prev, *next;
};

struct broadcasts *broadcasts_new(struct sessions *sessions)
{
	struct broadcasts *broadcasts = xzalloc(sizeof(*broadcasts));
	broadcasts->sessions = sessions;
	return broadcasts;
}

static void free_if_unused(struct broadcast *broadcast)
{
	if (broadcast->state != OVER || broadcast->listeners)
		return;
	process_output_clear(&broadcast->batch);
	free(broadcast);
}

static void end(struct broadcast *broadcast)
{
	broadcast->state = OVER;
	DL_DELETE(broadcast->owner->open, broadcast);
	waitq_wake(&broadcast->changed);
	free_if_unused(broadcast);
}

static bool all_have_finished(const struct broadcast *broadcast)
{
	const struct listener *listener = broadcast->listeners;
	while (listener && listener->finished == broadcast->batch_number)
		listener = listener->next;
	return !listener;
}

static void pass_output_on(struct broadcast *broadcast, struct attachment *attachment)
{
	uint64_t after = (uint64_t)attachment_session(attachment)->last_seq;
	while (broadcast->listeners && !broadcast->batch.ended) {
		process_output_clear(&broadcast->batch);
		int found =
			attachment_read(attachment, after, &broadcast->batch, &broadcast->failure);
		if (found < 0)
			return;
		if (!found)
			continue;
		after = broadcast->batch.first - 1 + broadcast->batch.count;
		broadcast->batch_number++;
		waitq_wake(&broadcast->changed);
		while (!all_have_finished(broadcast))
			waitq_wait_regardless(&broadcast->changed);
	}
}

/* A reader with an older token is told to leave, and takes a moment to. */
static struct attachment *attach(struct broadcast *broadcast)
{
	for (int64_t deadline = deadline_in(TAKE_OVER_TIMEOUT);;) {
		struct attachment *attachment = attachment_open(
			broadcast->owner->sessions->attachments, broadcast->session_id,
			broadcast->token.text, READS_FOR_LISTENERS, &broadcast->failure);
		if (attachment || broadcast->failure.kind != ERR_BUSY || now_ms() > deadline ||
		    !fiber_sleep(20))
			return attachment;
	}
}

static void run(void *arg)
{
	struct broadcast *broadcast = arg;
	broadcast->fiber = fiber_self();
	struct attachment *attachment = attach(broadcast);
	if (attachment && attachment_start(attachment, &broadcast->pid, &broadcast->failure) == 0) {
		broadcast->is_terminal = attachment_session(attachment)->columns;
		broadcast->state = STREAMING;
		waitq_wake(&broadcast->changed);
		pass_output_on(broadcast, attachment);
	}
	broadcast->state = CLOSING;
	fiber_clear_interrupt();
	attachment_close(attachment);
	end(broadcast);
}

static struct broadcast *find(const struct broadcasts *broadcasts, struct process_ref ref)
{
	struct broadcast *each = broadcasts->open;
	while (each && !(text_equal(each->session_id, ref.process) &&
			 text_equal(each->sandbox_id, ref.sandbox)))
		each = each->next;
	return each;
}

static struct broadcast *add_broadcast(struct broadcasts *broadcasts, struct process_ref ref)
{
	struct broadcast *broadcast = xzalloc(sizeof(*broadcast));
	broadcast->owner = broadcasts;
	text_copy(broadcast->sandbox_id, ref.sandbox);
	text_copy(broadcast->session_id, ref.process);
	error_set(&broadcast->failure, ERR_UNAVAILABLE, "the process's output has ended");
	DL_APPEND(broadcasts->open, broadcast);
	return broadcast;
}

static void enter(struct listener *listener, struct broadcast *broadcast,
		  const struct caller *caller)
{
	*listener = (struct listener){ .broadcast = broadcast,
				       .taken = broadcast->batch_number,
				       .finished = broadcast->batch_number };
	text_copy(listener->key_id, caller->key_id);
	DL_APPEND(broadcast->listeners, listener);
}

static int await_start(struct listener *listener, struct error *err)
{
	struct broadcast *broadcast = listener->broadcast;
	while (broadcast->state == OPENING)
		if (!waitq_wait(&broadcast->changed, NEVER))
			return error_set(err, ERR_UNAVAILABLE, "the listener has gone");
	listener->pid = broadcast->pid;
	listener->is_terminal = broadcast->is_terminal;
	*err = broadcast->failure;
	return broadcast->pid ? 0 : -1;
}

int listener_start(struct listener *listener, struct broadcasts *broadcasts,
		   const struct caller *caller, struct session *session, struct error *err)
{
	struct secret token;
	session->starts_at_once = true;
	if (sessions_create(broadcasts->sessions, caller, &(struct idempotency){ 0 }, session,
			    &token, err) < 0)
		return -1;
	struct broadcast *broadcast =
		add_broadcast(broadcasts, (struct process_ref){ session->sandbox_id, session->id });
	broadcast->token = token;
	enter(listener, broadcast, caller);
	if (fiber_spawn(run, broadcast, &broadcast->failure) < 0)
		end(broadcast);
	return await_start(listener, err);
}

static bool takes_listeners(const struct broadcast *broadcast)
{
	return broadcast->state != CLOSING && broadcast->listeners && !broadcast->batch.ended;
}

/* Waits until the process has no broadcast, or one that a listener can join. */
static int await_joinable(struct broadcasts *broadcasts, struct process_ref ref,
			  struct broadcast **found, struct error *err)
{
	int64_t deadline = deadline_in(TAKE_OVER_TIMEOUT);
	for (;;) {
		*found = find(broadcasts, ref);
		if (!*found || takes_listeners(*found))
			return 0;
		if (now_ms() > deadline || !fiber_sleep(5))
			return error_set(
				err, ERR_BUSY,
				"another listener is still taking the process's last output");
	}
}

static int join(struct listener *listener, struct broadcast *broadcast, const struct caller *caller,
		struct error *err)
{
	size_t count;
	const struct listener *other;
	DL_COUNT(broadcast->listeners, other, count);
	if (count >= LISTENERS_MAX)
		return error_set(err, ERR_RATE_LIMITED, "the process has %d listeners",
				 LISTENERS_MAX);
	enter(listener, broadcast, caller);
	return await_start(listener, err);
}

int listener_join(struct listener *listener, struct broadcasts *broadcasts,
		  const struct caller *caller, struct process_ref ref, struct error *err)
{
	scoped(session) session = { 0 };
	struct broadcast *broadcast;
	if (sessions_get(broadcasts->sessions, caller, ref, &session, err) < 0 ||
	    await_joinable(broadcasts, ref, &broadcast, err) < 0)
		return -1;
	if (broadcast)
		return join(listener, broadcast, caller, err);

	broadcast = add_broadcast(broadcasts, ref);
	enter(listener, broadcast, caller);
	if (sessions_renew_token(broadcasts->sessions, caller, ref, &session, &broadcast->token,
				 &broadcast->failure) < 0 ||
	    fiber_spawn(run, broadcast, &broadcast->failure) < 0)
		end(broadcast);
	return await_start(listener, err);
}

void listener_clear(struct listener *listener)
{
	struct broadcast *broadcast = take(listener->broadcast);
	if (!broadcast)
		return;
	DL_DELETE(broadcast->listeners, listener);
	if (!broadcast->listeners && broadcast->state == STREAMING)
		fiber_interrupt(broadcast->fiber);
	waitq_wake(&broadcast->changed);
	free_if_unused(broadcast);
}

int listener_next(struct listener *listener, int64_t deadline, const struct process_output **batch,
		  struct error *err)
{
	struct broadcast *broadcast = listener->broadcast;
	listener->finished = listener->taken;
	waitq_wake(&broadcast->changed);
	while (listener->taken == broadcast->batch_number) {
		*err = broadcast->failure;
		if (broadcast->state == OVER)
			return -1;
		if (!waitq_wait(&broadcast->changed, deadline)) {
			if (fiber_interrupted())
				return error_set(err, ERR_UNAVAILABLE, "the listener has gone");
			return 0;
		}
	}
	listener->taken = broadcast->batch_number;
	*batch = &broadcast->batch;
	/* A stream outlasts an outage of the database. */
	if (check_key_not_revoked(broadcast->owner->sessions->db, listener->key_id, err) < 0 &&
	    err->kind != ERR_UNAVAILABLE)
		return -1;
	return 1;
}
