#include "control/sessions/clients.h"

#include "base/alloc.h"

struct session_clients {
	struct sandbox_clients clients;
	struct attachments *attachments;
	struct connections *connections;
};

static struct session_clients *own(struct sandbox_clients *clients)
{
	return container_of(clients, struct session_clients, clients);
}

static bool is_connected(struct sandbox_clients *clients, const char *sandbox_id)
{
	return connections_keep_awake(own(clients)->connections, sandbox_id);
}

static bool has_reader(struct sandbox_clients *clients, const struct session *session)
{
	return attachment_exists(own(clients)->attachments, session);
}

static void end_streams(struct sandbox_clients *clients, const char *sandbox_id)
{
	attachments_end(own(clients)->attachments, sandbox_id);
}

struct sandbox_clients *sandbox_clients_new(struct attachments *attachments,
					    struct connections *connections)
{
	static const struct sandbox_clients_ops ops = {
		.is_connected = is_connected,
		.has_reader = has_reader,
		.end_streams = end_streams,
	};
	struct session_clients *clients = xzalloc(sizeof(*clients));
	*clients = (struct session_clients){ { &ops }, attachments, connections };
	return &clients->clients;
}
