/* Short messages between members, which go straight to the peer port of each one that they concern.
 * A notice only saves a wait: whatever it says is also found by polling, so it may be lost. */
#pragma once

#include "cluster/member_calls.h"
#include "cluster/node_links.h"

/* A notice is a line: one of these letters, and then its subject. */
enum notice {
	NOTIFY_QUEUED = 'q',  /* an operation, for that sandbox */
	NOTIFY_CHANGED = 'c', /* that sandbox */
	NOTIFY_AUDITED = 'a',
	NOTIFY_GARBAGE = 'g',
	NOTIFY_REVOKED = 'r',
	NOTIFY_NODES = 'n', /* one has come, gone, or begun or ceased to take sandboxes */
	NOTIFY_POOLS = 'p',
};

#define NOTICES_ROUTE "/notices"
#define NOTICES_BYTES_MAX KIB(256) /* in one request */

#define API_SERVERS "api"
#define EVERY_MEMBER "all"

struct notices_setup {
	struct db *db;
	const char *own_id;
	struct fleet *fleet;
	struct node_links *links;
	SSL_CTX *identity;
	const struct member_token *token;
};

struct notices *notices_new(void);
void notices_start(struct notices *notices,
		   const struct notices_setup *setup); /* sending, only now */

/* Does not wait. `audience` is one of the two above, which leave out the sender, or a node's id.
 * Equal notices that are close together arrive as one. */
void notice_send(struct notices *notices, const char *audience, enum notice notice,
		 const char *subject);
void notices_flush(struct notices *notices, int64_t deadline); /* waits until all have gone */
