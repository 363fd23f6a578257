/* Connections into a guest, to a port or to its file service. A connection wakes its sandbox, keeps
 * it from being idle, and is cut when its grant no longer holds. */
#pragma once

#include "control/egress/contexts.h"
#include "control/sandboxes/sandboxes.h"
#include "net/stream.h"
#include "store/tables/sandboxes/sessions.h"

/* Where a connection goes, and on whose authority. */
struct grant {
	char sandbox_id[ID_SIZE];
	uint16_t port;
	char key_id[ID_SIZE];       /* empty for an anonymous client or a neighbour */
	char neighbour_id[ID_SIZE]; /* the sandbox that connects, if its policy is the authority */
	char session_id[ID_SIZE];   /* may be empty */
	bool is_passive;            /* it neither wakes the sandbox nor keeps it awake */
	bool never_wakes;           /* but it keeps a running sandbox awake */
	bool is_health_check; /* it carries one request, which only asks whether a server is up */
};

struct grant grant_of_session(const struct session *session);

struct connections;
struct connections *connections_new(struct db *db, struct node *node, struct sandboxes *sandboxes,
				    struct egress_contexts *egress);

/* Fills in a grant's sandbox and key, if the caller reaches that sandbox. */
int connections_authorise(struct connections *connections, const struct caller *caller,
			  const char *sandbox_id, struct grant *grant, struct error *err);

struct sandboxes *connections_sandboxes(const struct connections *connections);

/* Cuts the connections whose grant no longer holds: of one sandbox, or with NULL of all. */
void connections_review(struct connections *connections, const char *sandbox_id);
bool connections_keep_awake(const struct connections *connections, const char *sandbox_id);

/* Zero is none. It must stay where it is while it is open. */
struct guest_connection {
	struct stream *stream;
	struct connections *owner;
	struct grant grant;
	struct guest_connection *prev, *next;
};

int guest_connection_open(struct guest_connection *connection, struct connections *connections,
			  const struct grant *grant, struct error *err);
/* The connection is that of a local folder, which gets mounted. */
int guest_connection_open_folder(struct guest_connection *connection,
				 struct connections *connections, const struct grant *grant,
				 const struct guest_share *folder, struct error *err);
void guest_connection_clear(struct guest_connection *connection);
