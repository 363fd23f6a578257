/* The PostgreSQL engine, and what only it can do: pass notices between processes. Outside a
 * transaction, one statement may also write; it then waits for no other's turn. If that fails
 * as ERR_UNAVAILABLE, it may still take effect. A parameter that is not UTF-8 is ERR_INVALID. */
#pragma once

#include "store/sql/db.h"

/* The engine connects when it is first used, and again whenever it has to. */
struct db *postgres_open(const char *url, struct error *err);

/* Sends a notice without waiting, so it may be lost. Equal notices that are close together may
 * arrive as one. One from inside a transaction leaves when that has ended. A channel is up to 63
 * letters, digits and `_-.:`, and a text less than 8000 bytes of UTF-8. */
void postgres_notify(struct db *db, const char *channel, const char *text);

/* `text` is NULL each time the listening has begun, since notices may have been missed before. It
 * must not wait. */
typedef void notice_reader(void *context, const char *text);
int postgres_listen(struct db *db, const char *const *channels, notice_reader *reader,
		    void *context, struct error *err); /* once; it copies the names */
