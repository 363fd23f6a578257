#include "store/sql/pg_notices.h"

#include <uthash.h>

#include "base/alloc.h"

#define QUEUE_MAX 4096
#define BATCH_MAX 256
#define CHANNEL_MAX 63 /* these two are PostgreSQL's */
#define TEXT_MAX 7999
#define PING_MS SECONDS(3)
#define PAUSE_MS 100

struct pg_notice {
	char *key; /* the channel, a space, and the text */
	UT_hash_handle hh;
};

static bool channel_valid(const char *channel)
{
	return text_made_of(channel, LETTERS DIGITS "_-.:", 1, CHANNEL_MAX);
}

static void take_batch(struct pg_outbox *outbox, struct buffer *text)
{
	json_auto_t *batch = json_array();
	while (outbox->queue && json_array_size(batch) < BATCH_MAX) {
		auto_free struct pg_notice *notice = outbox->queue;
		auto_free char *key = notice->key;
		HASH_DEL(outbox->queue, notice);
		json_array_append_new(batch, json_string(key));
	}
	json_write(batch, text);
}

static void send_batch(struct pg_outbox *outbox)
{
	scoped(buffer) batch = { 0 };
	struct error lost;
	take_batch(outbox, &batch);
	const struct pg_statement notify = {
		"SELECT pg_notify(split_part(notice, ' ', 1), "
		"substr(notice, strpos(notice, ' ') + 1)) "
		"FROM json_array_elements_text(CAST($1 AS json)) AS notice",
		PARAMS(TEXT(buffer_text(&batch)))
	};
	pg_pool_run(outbox->pool, &(struct pg_request){ { notify } }, &lost);
}

static void send_all(void *arg)
{
	struct pg_outbox *outbox = arg;
	while (outbox->queue) {
		if (outbox->is_held)
			waitq_wait_regardless(&outbox->released);
		else
			send_batch(outbox);
	}
	outbox->is_sending = false;
}

void pg_outbox_add(struct pg_outbox *outbox, const char *channel, const char *text)
{
	if (!channel_valid(channel) || strlen(text) > TEXT_MAX || !text_is_utf8(text))
		return;
	auto_free char *key = xformat("%s %s", channel, text);
	struct pg_notice *notice;
	HASH_FIND_STR(outbox->queue, key, notice);
	if (!notice && HASH_COUNT(outbox->queue) < QUEUE_MAX) {
		notice = xzalloc(sizeof(*notice));
		notice->key = take(key);
		HASH_ADD_KEYPTR(hh, outbox->queue, notice->key, strlen(notice->key), notice);
	}
	struct error until_the_next;
	if (!outbox->is_sending)
		outbox->is_sending = fiber_spawn(send_all, outbox, &until_the_next) == 0;
}

void pg_outbox_hold(struct pg_outbox *outbox, bool is_held)
{
	outbox->is_held = is_held;
	if (!is_held)
		waitq_wake(&outbox->released);
}

struct listener {
	struct pg_server *server;
	struct strings statements;
	notice_reader *reader;
	void *context;
};

static int run_on_listener(struct pg_link *link, const char *sql, struct error *err)
{
	return pg_link_run(link, &(struct pg_request){ { { sql } }, .timeout_ms = PING_MS }, err);
}

static void listen_until_disconnected(struct listener *listener)
{
	struct error err;
	owned(pg_link) link = pg_server_connect(listener->server, &err);
	if (!link)
		return;
	for (size_t i = 0; i < listener->statements.count; i++)
		if (run_on_listener(link, listener->statements.items[i], &err) < 0)
			return;
	listener->reader(listener->context, NULL);
	do {
		for (int64_t ping_at = deadline_in(PING_MS); now_ms() < ping_at;)
			if (pg_link_read_notices(link, ping_at, listener->reader, listener->context,
						 &err) < 0)
				return;
	} while (run_on_listener(link, "SELECT 1", &err) == 0);
}

static void listen_for_ever(void *arg)
{
	struct listener *listener = arg;
	/* An attempt costs a server that is up a process, so the pause is longer then. */
	do
		listen_until_disconnected(listener);
	while (fiber_sleep(listener->server->is_down ? PAUSE_MS : 5 * PAUSE_MS));
}

int pg_listen(struct pg_server *server, const char *const *channels, notice_reader *reader,
	      void *context, struct error *err)
{
	for (const char *const *channel = channels; *channel; channel++)
		if (!channel_valid(*channel))
			return error_set(err, ERR_INVALID, "%s is no name for a channel", *channel);
	auto_free struct listener *listener = xzalloc(sizeof(*listener));
	*listener = (struct listener){ server, .reader = reader, .context = context };
	if (fiber_spawn(listen_for_ever, listener, err) < 0)
		return -1;
	struct listener *running = take(listener);
	for (; *channels; channels++)
		strings_add(&running->statements, "LISTEN \"%s\"", *channels);
	return 0;
}
