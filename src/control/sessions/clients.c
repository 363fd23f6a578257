#include "control/sessions/clients.h"

#include "base/alloc.h"

struct session_clients {
	struct sandbox_clients clients;
	struct attachments *attachments;
	struct connections *connections;
	struct transcripts *transcripts;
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

static void end_steps(struct sandbox_clients *clients, const char *sandbox_id)
{
	transcripts_interrupt(own(clients)->transcripts, sandbox_id);
}

static void note_running(struct sandbox_clients *clients, const char *sandbox_id)
{
	transcripts_review(own(clients)->transcripts, sandbox_id);
}

struct sandbox_clients *sandbox_clients_new(struct attachments *attachments,
					    struct connections *connections,
					    struct transcripts *transcripts)
{
	static const struct sandbox_clients_ops ops = {
		.is_connected = is_connected,
		.has_reader = has_reader,
		.end_streams = end_streams,
		.end_steps = end_steps,
		.note_running = note_running,
	};
	struct session_clients *clients = xzalloc(sizeof(*clients));
	*clients = (struct session_clients){ { &ops }, attachments, connections, transcripts };
	return &clients->clients;
}
