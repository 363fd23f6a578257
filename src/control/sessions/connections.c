#include "control/sessions/connections.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/file.h"
#include "control/sandboxes/access.h"
#include "control/sandboxes/recording/inputs.h"
#include "control/sessions/port_access.h"
#include "control/sessions/session_tokens.h"

/* The node allows 256 in all. Neighbours and the clients of a public port must not lock its
 * owner out. */
#define ANONYMOUS_MAX 192
#define NOTES_MAX 64

struct connections {
	struct db *db;
	struct node *node;
	struct sandboxes *sandboxes;
	struct egress_contexts *egress;
	struct guest_connection *open;
};

struct connections *connections_new(struct db *db, struct node *node, struct sandboxes *sandboxes,
				    struct egress_contexts *egress)
{
	struct connections *connections = xzalloc(sizeof(*connections));
	*connections = (struct connections){ db, node, sandboxes, egress };
	return connections;
}

struct sandboxes *connections_sandboxes(const struct connections *connections)
{
	return connections->sandboxes;
}

struct grant grant_of_session(const struct session *session)
{
	struct grant grant = { .port = (uint16_t)session->port };
	text_copy(grant.sandbox_id, session->sandbox_id);
	text_copy(grant.key_id, session->key_id);
	text_copy(grant.session_id, session->id);
	return grant;
}

int connections_authorise(struct connections *connections, const struct caller *caller,
			  const char *sandbox_id, struct grant *grant, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (caller_find_sandbox(connections->db, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	text_copy(grant->sandbox_id, sandbox.id);
	text_copy(grant->key_id, caller->key_id);
	return 0;
}

/* An anonymous client learns nothing from this, not even whether there is such a sandbox. */
static int refuse_private_port(struct error *err)
{
	return error_set(err, ERR_UNAUTHORIZED,
			 "this port is not public; send an API key or a port session's token as "
			 "'Authorization: Bearer'");
}

static bool is_anonymous(const struct grant *grant)
{
	return !grant->key_id[0] && !grant->neighbour_id[0];
}

static int check_grant(struct db *db, const struct grant *grant, struct error *err)
{
	struct exposure exposure = { 0 };
	if (grant->port != FILE_SERVICE_PORT &&
	    port_access_find(db, grant->sandbox_id, grant->port, grant->is_health_check, &exposure,
			     err) < 0)
		return -1;
	if (is_anonymous(grant)) {
		if (!exposure.is_public || exposure.is_closed)
			return refuse_private_port(err);
		return 0;
	}
	if (exposure.is_closed)
		return error_set(err, ERR_FORBIDDEN, "port %u is closed", grant->port);
	if (grant->neighbour_id[0])
		return 0;
	return check_session_not_revoked(db, grant->key_id, grant->sandbox_id, grant->session_id,
					 err);
}

static int check_room(const struct connections *connections, const struct grant *grant,
		      struct error *err)
{
	if (grant->key_id[0])
		return 0;
	size_t anonymous = 0;
	for (const struct guest_connection *each = connections->open; each; each = each->next)
		if (!each->grant.key_id[0] && text_equal(each->grant.sandbox_id, grant->sandbox_id))
			anonymous++;
	if (anonymous > ANONYMOUS_MAX)
		return error_set(
			err, ERR_RATE_LIMITED,
			"the sandbox has %d connections open from the public and its neighbours",
			ANONYMOUS_MAX);
	return 0;
}

static int admit(const struct connections *connections, const struct grant *grant,
		 struct error *err)
{
	if (check_grant(connections->db, grant, err) < 0)
		return -1;
	return check_room(connections, grant, err);
}

static int admit_and_wake(struct connections *connections, const struct grant *grant,
			  struct error *err)
{
	if (admit(connections, grant, err) < 0)
		return -1;
	if (grant->is_passive || grant->never_wakes)
		return 0;
	return access_await(connections->sandboxes, grant->sandbox_id, PLAIN_ACCESS, err);
}

/* `stream` is NULL after a failure. */
static int enlist(struct guest_connection *connection, struct connections *connections,
		  const struct grant *grant, struct stream *stream, struct error *err)
{
	if (!stream)
		return -1;
	*connection = (struct guest_connection){ stream, connections, *grant };
	DL_APPEND(connections->open, connection);
	/* The grant and the count may both have changed while the stream was opened. */
	return admit(connections, grant, err);
}

/* What comes in by a port or a local folder cannot be replayed. A busy port is noted only once. */
static void note_unrecorded(struct connections *connections, const char *sandbox_id,
			    const char *what)
{
	scoped(sandbox) sandbox = { 0 };
	owned(egress_context) context = egress_contexts_find(connections->egress, sandbox_id);
	if (!context || context->traffic.mode != TRAFFIC_RECORDED ||
	    strings_contain(&context->unrecorded, what) || context->unrecorded.count == NOTES_MAX)
		return;
	strings_add(&context->unrecorded, "%s", what);
	if (sandbox_find(connections->db, sandbox_id, &sandbox, &(struct error){ 0 }) < 0)
		return;
	struct input_log log = input_log_of(connections->db, connections->node, &sandbox, 0);
	input_log_note(&log, "%s", what);
}

int guest_connection_open(struct guest_connection *connection, struct connections *connections,
			  const struct grant *grant, struct error *err)
{
	if (admit_and_wake(connections, grant, err) < 0)
		return -1;
	struct node *node = connections->node;
	if (grant->port != FILE_SERVICE_PORT && !grant->is_health_check)
		note_unrecorded(connections, grant->sandbox_id,
				path_of("connections to its port %u", grant->port).text);
	struct stream *stream = node->ops->connect(node, grant->sandbox_id, grant->port, err);
	return enlist(connection, connections, grant, stream, err);
}

int guest_connection_open_folder(struct guest_connection *connection,
				 struct connections *connections, const struct grant *grant,
				 const struct guest_share *folder, struct error *err)
{
	if (admit_and_wake(connections, grant, err) < 0)
		return -1;
	struct node *node = connections->node;
	note_unrecorded(connections, grant->sandbox_id,
			path_of("the local folder at %s", folder->path).text);
	struct stream *stream = node->ops->mount_folder(node, grant->sandbox_id, folder, err);
	return enlist(connection, connections, grant, stream, err);
}

void guest_connection_clear(struct guest_connection *connection)
{
	if (!connection->stream)
		return;
	DL_DELETE(connection->owner->open, connection);
	stream_free(take(connection->stream));
	if (!connection->grant.is_passive)
		access_note(connection->owner->db, connection->grant.sandbox_id);
}

static bool is_same_grant(const struct grant *a, const struct grant *b)
{
	return a->port == b->port && a->is_health_check == b->is_health_check &&
	       text_equal(a->sandbox_id, b->sandbox_id) && text_equal(a->key_id, b->key_id) &&
	       text_equal(a->session_id, b->session_id) &&
	       text_equal(a->neighbour_id, b->neighbour_id);
}

static void cut_unless_granted(struct connections *connections, const struct grant *grant)
{
	struct error err;
	if (check_grant(connections->db, grant, &err) == 0 || err.kind == ERR_UNAVAILABLE)
		return;
	for (struct guest_connection *each = connections->open; each; each = each->next)
		if (is_same_grant(&each->grant, grant))
			stream_reset(each->stream);
}

/* The list changes while the database is read, so this goes by a copy of the grants. */
void connections_review(struct connections *connections, const char *sandbox_id)
{
	scoped(buffer) copies = { 0 };
	for (const struct guest_connection *each = connections->open; each; each = each->next)
		if (!sandbox_id || text_equal(each->grant.sandbox_id, sandbox_id))
			buffer_add(&copies, bytes_of(&each->grant, sizeof(each->grant)));
	const struct grant *grants = (const void *)copies.at;
	for (size_t i = 0; i < copies.len / sizeof(*grants); i++)
		if (i == 0 || !is_same_grant(&grants[i], &grants[i - 1]))
			cut_unless_granted(connections, &grants[i]);
}

bool connections_keep_awake(const struct connections *connections, const char *sandbox_id)
{
	for (const struct guest_connection *each = connections->open; each; each = each->next)
		if (!each->grant.is_passive && text_equal(each->grant.sandbox_id, sandbox_id))
			return true;
	return false;
}
