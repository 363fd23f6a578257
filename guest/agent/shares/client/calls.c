#include "agent/shares/client/calls.h"

#include <utlist.h>

#include "agent/shares/client/connection.h"
#include "base/alloc.h"
#include "base/clock.h"

#define ERRNO_LIMIT 512 /* the kernel takes no higher one */

static struct call *recovering, *waiting, *sent, *postponed;
static size_t sent_count;
static uint64_t epoch; /* 0 between connections */
static uint64_t last_sequence;
static bool is_resumed;
static unsigned renames;

/* What is left to send of the last call in `sent`. */
static struct buffer record;
static struct bytes unsent_record, unsent_data;

const char *call_name(const struct call *call, size_t after)
{
	return (const char *)call->request->arguments + after;
}

struct node *call_node(const struct call *call)
{
	return node_find(call->request->head.nodeid);
}

void put_node(struct buffer *fields, enum share_field id_field, enum share_field path_field,
	      uint64_t id)
{
	field_put_u64(fields, id_field, id);
	const struct node *node = node_find(id);
	scoped(buffer) path = { 0 };
	if (node && node_path(node, &path))
		field_put_text(fields, path_field, buffer_text(&path));
}

static struct call *call_new(const struct operation *operation, struct kernel_request *request)
{
	struct call *call = xzalloc(sizeof(*call));
	*call = (struct call){ operation, request };
	return call;
}

static void call_free(struct call *call)
{
	free(call->request);
	free(call);
}

void calls_add(const struct operation *operation, struct kernel_request *request)
{
	struct call *call = call_new(operation, request);
	DL_APPEND(waiting, call);
}

void calls_add_own(const struct operation *operation, uint64_t node_id, struct bytes arguments)
{
	calls_add(operation, kernel_request_new(node_id, arguments));
}

void calls_add_recovery(const struct operation *operation, uint64_t node_id, struct bytes arguments)
{
	struct call *call = call_new(operation, kernel_request_new(node_id, arguments));
	call->is_recovery = true;
	DL_APPEND(recovering, call);
}

/* The call is in no list. */
static void finish(struct call *call, const struct reply *reply)
{
	call->retry_at = 0;
	if (call->operation->finish)
		call->operation->finish(call, reply);
	if (!call->retry_at) {
		call_free(call);
		return;
	}
	call->sequence = call->epoch = 0;
	DL_APPEND(postponed, call);
}

static void fail(struct call *call, int errnum)
{
	finish(call, &(struct reply){ errnum, bytes_of("", 0) });
}

static struct call *take_first(struct call **list)
{
	struct call *call = *list;
	DL_DELETE(*list, call);
	return call;
}

void calls_retry_at(struct call *call, int64_t time)
{
	call->retry_at = time;
	call->tries++;
}

void calls_interrupt(uint64_t unique)
{
	struct call *const lists[] = { waiting, sent, postponed };
	FOREACH(list, lists)
		for (struct call *call = *list; call; call = call->next)
			if (call->request->head.unique == unique)
				call->is_interrupted = true;
}

void calls_note_rename(void)
{
	renames++;
}

void calls_begin_connection(uint64_t new_epoch)
{
	epoch = new_epoch;
}

void calls_resume(void)
{
	is_resumed = true;
}

void calls_end_connection(void)
{
	epoch = 0;
	is_resumed = false;
	unsent_record = unsent_data = bytes_of("", 0);
	while (recovering)
		call_free(take_first(&recovering));
	struct call *unanswered = NULL;
	while (sent) {
		struct call *call = take_first(&sent);
		if (call->is_recovery)
			call_free(call);
		else
			DL_APPEND(unanswered, call);
	}
	sent_count = 0;
	DL_CONCAT(unanswered, waiting);
	waiting = unanswered;
}

/* Returns 0 or an errno. */
static int encode(struct call *call)
{
	scoped(buffer) fields = { 0 };
	int errnum = call->operation->encode ? call->operation->encode(call, &fields) : 0;
	if (errnum)
		return errnum;
	/* Recovery calls are safe to repeat, and must not use up the numbers of those that are not.
	 */
	if (!call->epoch) {
		call->epoch = epoch;
		call->sequence = call->is_recovery ? 0 : ++last_sequence;
	}
	call->renames_when_sent = renames;
	field_put_u64(&fields, SF_SEQUENCE, call->sequence);
	field_put_u64(&fields, SF_EPOCH, call->epoch);
	put_node(&fields, SF_ID, SF_PATH, call->request->head.nodeid);
	if (call->data.len)
		field_put_head(&fields, SF_DATA, call->data.len);

	buffer_drop(&record, SIZE_MAX);
	field_put_head(&record, call->operation->type, fields.len + call->data.len);
	buffer_add(&record, buffer_bytes(&fields));
	return 0;
}

static void begin_sending(struct call *call)
{
	int errnum = encode(call);
	if (errnum) {
		fail(call, errnum);
		return;
	}
	unsent_record = buffer_bytes(&record);
	unsent_data = call->data;
	DL_APPEND(sent, call);
	sent_count++;
}

static bool go_on_sending(void)
{
	connection_put(&unsent_record);
	if (!unsent_record.len)
		connection_put(&unsent_data);
	return !unsent_record.len && !unsent_data.len;
}

static int64_t take_up_postponed(void)
{
	int64_t due = NEVER;
	for (struct call *call = postponed, *next; call; call = next) {
		next = call->next;
		if (!call->is_interrupted && call->retry_at > now_ms()) {
			due = lesser(due, call->retry_at);
			continue;
		}
		DL_DELETE(postponed, call);
		if (call->is_interrupted)
			fail(call, EINTR);
		else
			DL_APPEND(waiting, call);
	}
	return due;
}

int64_t calls_send(void)
{
	int64_t due = take_up_postponed();
	while (epoch && go_on_sending() && sent_count < SHARE_WINDOW) {
		if (recovering)
			begin_sending(take_first(&recovering));
		else if (waiting && is_resumed)
			begin_sending(take_first(&waiting));
		else
			break;
	}
	connection_flush();
	return due;
}

bool calls_take_reply(struct bytes fields)
{
	bool is_still_sending = sent_count == 1 && (unsent_record.len || unsent_data.len);
	if (!sent || is_still_sending || sent->sequence != field_get_u64(fields, SF_SEQUENCE))
		return false;
	struct call *call = take_first(&sent);
	sent_count--;
	struct reply reply = { (int)(field_get_u64(fields, SF_ERRNO) % ERRNO_LIMIT), fields };
	field_get_struct(fields, SF_ATTRIBUTES, &reply.attributes);
	/* The kernel would stop asking for good. */
	if (reply.errnum == ENOSYS)
		reply.errnum = EOPNOTSUPP;

	if (reply.errnum == ESTALE && call->renames_when_sent != renames && !call->is_recovery) {
		call->sequence = call->epoch = 0;
		DL_APPEND(waiting, call);
	} else {
		finish(call, &reply);
	}
	return true;
}

bool calls_await_reply(void)
{
	return sent;
}

void calls_fail_all(int errnum)
{
	while (waiting)
		fail(take_first(&waiting), errnum);
}
