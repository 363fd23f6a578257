/* Short messages between members, by PostgreSQL's NOTIFY. A notice only saves a wait: whatever it
 * says is also found by polling. */
#pragma once

#include "base/ticker.h"
#include "control/common/peers.h"
#include "store/sql/db.h"

/* A notice's text is one of these letters, and then its subject. */
enum notice {
	NOTIFY_QUEUED = 'q',  /* an operation, for that sandbox */
	NOTIFY_CHANGED = 'c', /* that sandbox */
	NOTIFY_AUDITED = 'a',
	NOTIFY_GARBAGE = 'g',
	NOTIFY_REVOKED = 'r',
	NOTIFY_NODES = 'n', /* one has come, gone, or begun or ceased to drain */
	NOTIFY_POOLS = 'p',
};

#define API_SERVERS "api"
#define EVERY_MEMBER "all"

/* `audience` is one of the two above, or a node's id. */
void notice_send(struct db *db, const char *audience, enum notice notice, const char *subject);

/* `receive` gets the notices for `audience` and for every member. Its text is NULL after a gap in
 * which some may have been lost. */
int notices_listen(struct db *db, const char *audience,
		   void (*receive)(void *context, const char *text), void *context,
		   struct error *err);

/* An API server collects its own garbage. A node asks the API servers to remove the records, and
 * hastens `tidying` to drop its own files. */
struct peers *peers_of_api_server(struct db *db);
struct peers *peers_of_node(struct db *db, struct ticker *tidying);
