#include "store/sql/pg_dial.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/fiber.h"
#include "base/text.h"

#define OLDEST_VERSION 15

const struct error_cause pg_server_full = { "the server has no room for another connection" };

int pg_unavailable(const char *message, struct error *err)
{
	return error_set(err, ERR_UNAVAILABLE, "database: %.*s", (int)strcspn(message, "\n"),
			 *message ? message : "the connection is lost");
}

/* libpq gives up on TLS if it may not look for a client's certificate, as in root's home after
 * we have given up privilege. */
static const char *default_certificate(void)
{
	const char *home = getenv("HOME");
	if (!home || getenv("PGSSLCERT") || access(home, X_OK) == 0)
		return NULL;
	return "/dev/null/none";
}

struct dialling {
	const struct pg_target *target;
	PGconn *connection;
};

static PGconn *connect_with(const struct pg_target *target, const struct pg_paths *files)
{
	/* Each option overrides what comes before it, unless it is NULL. */
	const char *const options[][2] = {
		{ "fallback_application_name", "airlock" },
		{ "connect_timeout", "3" },
		{ "tcp_user_timeout", "5000" },
		{ "keepalives_idle", "5" },
		{ "keepalives_interval", "1" },
		{ "sslcert", default_certificate() },
		{ "dbname", target->url },
		{ "sslmode", target->sslmode },
		{ "client_encoding", "UTF8" },
		{ "target_session_attrs", "read-write" },
	};
	const char *names[COUNT(options) + PG_TARGET_FILES + 1] = { 0 };
	const char *values[COUNT(names)] = { 0 };
	for (size_t i = 0; i < COUNT(options); i++) {
		names[i] = options[i][0];
		values[i] = options[i][1];
	}
	for (size_t i = 0; i < PG_TARGET_FILES; i++) {
		names[COUNT(options) + i] = target->files[i].option;
		values[COUNT(options) + i] = files->paths[i];
	}
	return pq.connectdbParams(names, values, true);
}

static int dial_on_worker(void *arg, struct error *err)
{
	struct dialling *dialling = arg;
	scoped(pg_paths) files = { 0 };
	if (pg_paths_open(&files, dialling->target, err) < 0)
		return -1;
	dialling->connection = connect_with(dialling->target, &files);
	if (pq.status(dialling->connection) == CONNECTION_OK)
		return 0;
	const char *message = pq.errorMessage(dialling->connection);
	pg_unavailable(message, err);
	/* libpq does not pass on the SQLSTATE of a failed connection. */
	static const char
		*const signs_of_full[] = { "too many c", "connection slots",
					   "no more connections allowed" /* PgBouncer */ };
	FOREACH(sign, signs_of_full)
		if (strstr(message, *sign))
			err->cause = &pg_server_full;
	return -1;
}

static int check_server(const PGconn *connection, struct error *err)
{
	int version = pq.serverVersion(connection) / 10000;
	const char *encoding = pq.parameterStatus(connection, "server_encoding");
	if (version < OLDEST_VERSION)
		return error_set(err, ERR_PRECONDITION,
				 "the database is PostgreSQL %d; %d or newer is needed", version,
				 OLDEST_VERSION);
	if (!text_equal(encoding, "UTF8"))
		return error_set(err, ERR_PRECONDITION,
				 "the database's encoding is %s; create it with ENCODING 'UTF8'",
				 encoding ?: "unknown");
	return 0;
}

static int dial(struct dialling *dialling, struct error *err)
{
	if (fiber_offload(dial_on_worker, dialling, err) < 0)
		return -1;
	return check_server(dialling->connection, err);
}

PGconn *pg_dial(const struct pg_target *target, struct error *err)
{
	struct dialling dialling = { target };
	if (dial(&dialling, err) < 0) {
		pq.finish(dialling.connection);
		return NULL;
	}
	return dialling.connection;
}
