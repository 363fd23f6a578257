#include "agent/shares/client/session.h"

#include <stdlib.h>
#include <sys/random.h>

#include "agent/shares/client/cache.h"
#include "agent/shares/client/connection.h"
#include "agent/shares/client/handles.h"
#include "agent/shares/client/locks.h"
#include "agent/shares/client/mount.h"
#include "base/clock.h"

#define FOLDER_AWAY_MAX SECONDS(10)
#define FOLDER_SILENT_MAX SECONDS(30)

static uint64_t epoch;        /* of this connection */
static uint64_t server_epoch; /* of the one on which the server got our open files and locks */
static uint64_t era, position;
static bool is_current;  /* the server has told us of all changes, and takes our calls */
static bool has_replies; /* so the kernel may have cached something */
static int64_t heard_at; /* or when the wait for the server began */
static bool is_failing;

static struct {
	int fd;
	struct buffer bytes;
} held_message;

static void release_held_message(void)
{
	if (held_message.bytes.len)
		cache_send_when_current(held_message.fd, buffer_bytes(&held_message.bytes));
	buffer_clear(&held_message.bytes);
}

/* A local folder's cache was dropped when its last connection ended. */
void session_send_when_current(int fd, struct bytes message)
{
	if (!has_replies || the_mount.is_folder) {
		fd_write_all(fd, message);
		return;
	}
	held_message.fd = fd;
	buffer_clear(&held_message.bytes);
	buffer_add(&held_message.bytes, message);
	if (is_current)
		release_held_message();
}

static void resume(void)
{
	is_current = true;
	calls_resume();
	release_held_message();
}

static void finish_recovery(struct call *call, const struct reply *reply)
{
	server_epoch = epoch;
	resume();
}

static int encode_reopen(struct call *call, struct buffer *fields)
{
	const struct node *node = call_node(call);
	if (!node)
		return ESTALE;
	field_put_u64(fields, SF_RECLAIMS, true);
	field_put_u64(fields, SF_WRITES, node->writers);
	return 0;
}

static void recover(void)
{
	static const struct operation reopen = { SHARE_OPEN, encode_reopen };
	static const struct operation end_recovery = { SHARE_PING, NULL, finish_recovery };
	FOREACH_NODE(node)
	{
		if (!node->opens)
			continue;
		calls_add_recovery(&reopen, node->id, bytes_of("", 0));
		locks_reclaim(node);
	}
	calls_add_recovery(&end_recovery, SHARE_ROOT_ID, bytes_of("", 0));
}

static int encode_hello(struct call *call, struct buffer *fields)
{
	field_put_u64(fields, SF_LAST_EPOCH, server_epoch);
	field_put_u64(fields, SF_ERA, era);
	field_put_u64(fields, SF_POSITION, position);
	return 0;
}

static void finish_hello(struct call *call, const struct reply *reply)
{
	era = field_get_u64(reply->fields, SF_ERA);
	if (field_get_u64(reply->fields, SF_RESUMED)) {
		resume();
		return;
	}
	server_epoch = 0;
	recover();
}

static void disconnect(void)
{
	if (connection_input() < 0)
		return;
	connection_close();
	calls_end_connection();
	is_current = false;
	heard_at = now_ms();
	/* Nothing reports the changes that come now. */
	if (the_mount.is_folder && has_replies)
		cache_drop_everything();
}

void session_connect(int fds[CONNECTION_FDS])
{
	static const struct operation hello = { SHARE_HELLO, encode_hello, finish_hello };
	disconnect();
	/* The kernel is asked each time, since a fork of the guest has this process's memory. */
	if (getrandom(&epoch, sizeof(epoch), 0) < 0 || connection_open(fds) < 0)
		return;
	is_failing = false;
	heard_at = now_ms();
	calls_begin_connection(epoch);
	calls_add_recovery(&hello, SHARE_ROOT_ID, bytes_of("", 0));
}

/* False if it breaks the protocol. */
static bool take_record(const struct field *record)
{
	if (record->number == SHARE_CHANGES && has_replies)
		cache_apply_changes(record->value);
	position = field_get_u64(record->value, SF_POSITION);
	if (record->number != SHARE_REPLY)
		return true;
	has_replies |= is_current;
	cache_set_watched(!field_get_u64(record->value, SF_UNWATCHED));
	return calls_take_reply(record->value);
}

enum session_state session_receive(void)
{
	bool is_sound = connection_read();
	heard_at = now_ms();
	for (struct field record; is_sound && connection_next(&record);) {
		if (record.number == SHARE_GOODBYE)
			return SESSION_DISMISSED;
		is_sound = take_record(&record);
	}
	if (!is_sound)
		disconnect();
	return SESSION_GOES_ON;
}

static int64_t folder_given_up_at(void)
{
	if (!the_mount.is_folder || is_failing)
		return NEVER;
	if (connection_input() < 0)
		return heard_at + FOLDER_AWAY_MAX;
	return calls_await_reply() ? heard_at + FOLDER_SILENT_MAX : NEVER;
}

/* The closes and unlocks that now fail never reach the server, so it has to start afresh. */
static void give_folder_up(void)
{
	disconnect();
	is_failing = true;
	server_epoch = 0;
}

int64_t session_work(void)
{
	if (connection_input() >= 0 && !calls_await_reply())
		heard_at = now_ms();
	if (folder_given_up_at() <= now_ms())
		give_folder_up();
	int64_t pins_due = pins_expire();
	int64_t retries_due = calls_send();
	if (is_failing)
		calls_fail_all(ENOTCONN);
	int64_t folder_due = folder_given_up_at();
	return lesser(folder_due, lesser(pins_due, retries_due));
}
