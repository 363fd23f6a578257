#include "cluster/notices.h"

#include <uthash.h>

#include "base/alloc.h"
#include "cluster/joining.h"

#define WAITING_MAX 4096 /* for one audience */
#define SEND_TIMEOUT SECONDS(3)
#define PAUSE_AFTER_FAILURE 250
#define SERVERS_FRESH_FOR SECONDS(2)
#define NODES_AT_ONCE 64

/* The notices that wait for one member, or for a group. A fiber empties it. */
struct outbox {
	struct notices *owner;
	char audience[ID_SIZE];
	json_t *waiting; /* a set of lines */
	UT_hash_handle hh;
};

/* An idle connection to an API server. */
struct server_link {
	char id[ID_SIZE];
	struct stream *stream;
	UT_hash_handle hh;
};

struct notices {
	struct notices_setup setup;
	struct outbox *outboxes;
	struct waitq emptied;
	struct semaphore calling_nodes;

	struct records servers;
	int64_t servers_stale_at;
	struct server_link *server_links;
};

struct notices *notices_new(void)
{
	struct notices *notices = xzalloc(sizeof(*notices));
	notices->calling_nodes.width = NODES_AT_ONCE;
	return notices;
}

void notices_start(struct notices *notices, const struct notices_setup *setup)
{
	notices->setup = *setup;
}

static const struct member *find_server(const struct notices *notices, const char *id)
{
	const struct member *servers = notices->servers.items;
	for (size_t i = 0; i < notices->servers.count; i++)
		if (text_equal(servers[i].id, id))
			return &servers[i];
	return NULL;
}

static struct stream *take_stream(struct notices *notices, const char *server_id)
{
	struct server_link *link;
	HASH_FIND_STR(notices->server_links, server_id, link);
	if (!link)
		return NULL;
	HASH_DEL(notices->server_links, link);
	struct stream *stream = link->stream;
	free(link);
	return stream;
}

static void keep_stream(struct notices *notices, const char *server_id, struct stream *stream)
{
	struct server_link *link = xzalloc(sizeof(*link));
	text_copy(link->id, server_id);
	link->stream = stream;
	HASH_ADD_STR(notices->server_links, id, link);
}

/* While the database is away, the list that we have must do. */
static void refresh_servers(struct notices *notices)
{
	if (now_ms() < notices->servers_stale_at)
		return;
	scoped(records) found = { 0 };
	if (member_list(notices->setup.db, ROLE_API, &found, &(struct error){ 0 }) < 0)
		return;
	notices->servers_stale_at = deadline_in(SERVERS_FRESH_FOR);
	struct records old = notices->servers;
	notices->servers = found;
	found = old;
	const struct member *before = old.items;
	for (size_t i = 0; i < old.count; i++)
		if (!find_server(notices, before[i].id))
			stream_free(take_stream(notices, before[i].id));
}

static int post(const struct notices *notices, struct stream *stream, const json_t *lines,
		struct error *err)
{
	scoped(buffer) body = { 0 };
	const char *line;
	const json_t *unused;
	json_object_foreach((json_t *)lines, line, unused)
		buffer_printf(&body, "%s\n", line);
	const struct member_request request = { NOTICES_ROUTE, buffer_bytes(&body), SEND_TIMEOUT };
	return member_call(stream, notices->setup.token, &request, err);
}

static int send_to_server(struct notices *notices, const char *id, const json_t *lines,
			  struct error *err)
{
	owned(stream) stream = take_stream(notices, id);
	if (stream && !stream_is_quiet(stream))
		stream_free(take(stream));
	const struct member *server = find_server(notices, id);
	if (!server)
		return 0;
	if (!stream)
		stream = dial_api_server(server->address, notices->setup.identity,
					 deadline_in(SEND_TIMEOUT), err);
	if (!stream || post(notices, stream, lines, err) < 0)
		return -1;
	if (find_server(notices, id))
		keep_stream(notices, id, take(stream));
	return 0;
}

static int send_to_node(struct notices *notices, const char *id, const json_t *lines,
			struct error *err)
{
	HOLD_SEMAPHORE(&notices->calling_nodes);
	struct node_link *link = node_links_take(notices->setup.links, id, err);
	if (!link)
		return -1;
	int result = post(notices, link->stream, lines, err);
	node_links_give_back(notices->setup.links, link, result == 0);
	return result;
}

static void queue_lines(struct notices *notices, const char *audience, json_t *lines);

static void pass_to_each(struct notices *notices, const struct member *members, size_t count,
			 json_t *lines)
{
	for (size_t i = 0; i < count; i++)
		if (!members[i].is_lost && !text_equal(members[i].id, notices->setup.own_id))
			queue_lines(notices, members[i].id, lines);
}

static int pass_to_nodes(struct notices *notices, json_t *lines, struct error *err)
{
	if (fleet_refresh(notices->setup.fleet, err) < 0)
		return -1;
	size_t count;
	const struct member *nodes = fleet_nodes(notices->setup.fleet, &count);
	pass_to_each(notices, nodes, count, lines);
	return 0;
}

static int deliver(struct notices *notices, const char *audience, json_t *lines, struct error *err)
{
	if (text_equal(audience, EVERY_MEMBER)) {
		queue_lines(notices, API_SERVERS, lines);
		return pass_to_nodes(notices, lines, err);
	}
	if (text_equal(audience, API_SERVERS)) {
		refresh_servers(notices);
		pass_to_each(notices, notices->servers.items, notices->servers.count, lines);
		return 0;
	}
	if (text_after(audience, API_SERVER_PREFIX))
		return send_to_server(notices, audience, lines, err);
	return send_to_node(notices, audience, lines, err);
}

static void close_outbox(struct outbox *outbox)
{
	HASH_DEL(outbox->owner->outboxes, outbox);
	waitq_wake(&outbox->owner->emptied);
	json_decref(outbox->waiting);
	free(outbox);
}

static void empty_outbox(void *arg)
{
	struct outbox *outbox = arg;
	while (json_object_size(outbox->waiting)) {
		json_auto_t *lines = outbox->waiting;
		outbox->waiting = json_object();
		if (deliver(outbox->owner, outbox->audience, lines, &(struct error){ 0 }) < 0)
			fiber_sleep(PAUSE_AFTER_FAILURE);
	}
	close_outbox(outbox);
}

static void queue_lines(struct notices *notices, const char *audience, json_t *lines)
{
	struct outbox *outbox;
	HASH_FIND_STR(notices->outboxes, audience, outbox);
	if (outbox) {
		if (json_object_size(outbox->waiting) + json_object_size(lines) <= WAITING_MAX)
			json_object_update(outbox->waiting, lines);
		return;
	}
	outbox = xzalloc(sizeof(*outbox));
	*outbox = (struct outbox){ notices, .waiting = json_copy(lines) };
	text_copy(outbox->audience, audience);
	HASH_ADD_STR(notices->outboxes, audience, outbox);
	if (fiber_spawn(empty_outbox, outbox, &(struct error){ 0 }) < 0)
		close_outbox(outbox);
}

void notice_send(struct notices *notices, const char *audience, enum notice notice,
		 const char *subject)
{
	char line[ID_SIZE + 1];
	if (!notices->setup.db || !text_print(line, "%c%s", notice, subject))
		return;
	json_auto_t *lines = json_pack("{sb}", line, true);
	queue_lines(notices, audience, lines);
}

void notices_flush(struct notices *notices, int64_t deadline)
{
	while (notices->outboxes && waitq_wait(&notices->emptied, deadline))
		continue;
}
