#include "store/sql/pg_server.h"

#include "base/log.h"
#include "store/sql/pg_dial.h"

#define DIAL_MS 2500
#define DOUBLINGS_MAX 3U
#define FIRST_PAUSE_MS 50
#define LONGEST_PAUSE_MS 800

int pg_server_check_up(const struct pg_server *server, struct error *err)
{
	if (!server->is_down)
		return 0;
	*err = server->failure;
	return -1;
}

static void note_down(struct pg_server *server, const struct error *why)
{
	server->failure = *why;
	if (server->is_down)
		return;
	log_warning("%s", why->text);
	server->is_down = true;
	server->outage_at = now_ms() - 1;
	waitq_wake(&server->dialled);
}

static void note_up(struct pg_server *server)
{
	if (server->is_down)
		log_info("the database is back");
	server->is_down = false;
	server->liveness.heard_at = now_ms();
	server->liveness.reassured++;
}

static void dial_once(struct pg_server *server)
{
	struct error err;
	server->dial_began_at = now_ms();
	owned(pg_link) link = pg_link_open(&server->target, &server->liveness, &err);
	if (link) {
		note_up(server);
		server->dial_took_ms = lesser(now_ms() - server->dial_began_at, SECONDS(10));
		if (server->waiting && !server->new_link)
			server->new_link = take(link);
	} else if (err.cause == &pg_server_full) {
		note_up(server);
		server->failure = err;
		server->refusals++;
	} else {
		note_down(server, &err);
	}
}

static void dial(void *arg)
{
	struct pg_server *server = arg;
	dial_once(server);
	for (int64_t pause = FIRST_PAUSE_MS; server->is_down;
	     pause = lesser(2 * pause, LONGEST_PAUSE_MS)) {
		fiber_sleep(pause);
		dial_once(server);
	}
	server->is_dialling = false;
	waitq_wake(&server->dialled);
}

/* A URL may list a host that is dead before one that is not, and then every dial is slow. */
static int64_t dial_deadline(const struct pg_server *server)
{
	return server->dial_began_at + DIAL_MS + server->dial_took_ms;
}

/* Starts a dial if none is under way, and takes the server for down if one is overdue. */
static int keep_dialling(struct pg_server *server, struct error *err)
{
	if (!server->is_dialling) {
		if (fiber_spawn(dial, server, err) < 0)
			return -1;
		server->is_dialling = true;
		server->dial_began_at = now_ms();
	} else if (!server->is_down && now_ms() >= dial_deadline(server)) {
		error_fill(err, ERR_UNAVAILABLE, "database: the server does not answer");
		note_down(server, err);
	}
	return pg_server_check_up(server, err);
}

/* A statement may be slow, or wait for a lock or in a pooler's queue. Only a new connection tells
 * that from silence. The checks grow rarer, since they add to the load of a busy server. A
 * pooler gets none: it would answer without its server, and the logins of all its clients at once
 * would keep it from working off its queue. */
static int check_liveness(struct pg_liveness *liveness, struct error *err)
{
	struct pg_server *server = container_of(liveness, struct pg_server, liveness);
	int64_t patience = (int64_t)PG_SILENCE_MS << lesser(liveness->reassured, DOUBLINGS_MAX);
	if (liveness->is_pooled || now_ms() - liveness->heard_at < patience)
		return 0;
	return keep_dialling(server, err);
}

static void await_dial(struct pg_server *server)
{
	bool was_interrupted = fiber_interrupted();
	fiber_clear_interrupt();
	server->waiting++;
	waitq_wait(&server->dialled, dial_deadline(server));
	server->waiting--;
	if (was_interrupted)
		fiber_interrupt(fiber_self());
}

struct pg_link *pg_server_connect(struct pg_server *server, struct error *err)
{
	uint64_t refusals = server->refusals;
	while (!server->new_link) {
		if (server->refusals != refusals) {
			*err = server->failure;
			return NULL;
		}
		if (keep_dialling(server, err) < 0)
			return NULL;
		await_dial(server);
	}
	return take(server->new_link);
}

void pg_server_init(struct pg_server *server, struct pg_target target)
{
	*server = (struct pg_server){ target, { .check = check_liveness } };
}
