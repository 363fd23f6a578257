#include "node/gateway/neighbours.h"

#include "base/alloc.h"
#include "base/fd.h"
#include "base/fiber.h"
#include "net/relay.h"
#include "net/socket.h"
#include "node/storage/machine_files.h"

#define WRITE_TIMEOUT SECONDS(10)

/* `refusal` is NULL if the neighbour has been reached. Returns NULL if the gateway has gone. */
static struct stream *answer_gateway(const struct neighbour_order *order,
				     const struct error *refusal)
{
	scoped(buffer) fields = { 0 }, message = { 0 };
	field_put_u64(&fields, GF_TAG, order->tag);
	if (refusal) {
		bool is_denial =
			refusal->kind == ERR_FORBIDDEN || refusal->kind == ERR_RATE_LIMITED;
		field_put_u64(&fields, GF_REFUSAL, is_denial ? refusal->kind : ERR_UNAVAILABLE);
		field_put_text(&fields, GF_REASON, refusal->text);
	}
	field_put(&message, GATEWAY_DIALLED, buffer_bytes(&fields));

	struct machine_files files = files_of(order->sandbox);
	auto_fd int folder = open(files.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct error err;
	owned(stream) gateway = unix_connect_at(folder, GATEWAY_SOCKET, &err);
	if (!gateway ||
	    stream_write(gateway, buffer_bytes(&message), deadline_in(WRITE_TIMEOUT), &err) < 0)
		return NULL;
	return take(gateway);
}

static void dial_and_relay(void *arg)
{
	auto_free struct neighbour_order *order = arg;
	const struct node_owner *owner = order->owner;
	struct error refusal;
	struct neighbour_connection *neighbour = owner->dial_neighbour(
		owner->neighbour_context, order->sandbox, order->host, order->port, &refusal);
	owned(stream) gateway = answer_gateway(order, neighbour ? NULL : &refusal);
	if (!neighbour)
		return;
	if (gateway)
		relay(gateway, neighbour->stream, (struct relay_options){ 0 });
	neighbour->close(neighbour);
}

int neighbour_dial_soon(const struct neighbour_order *order, struct error *err)
{
	struct neighbour_order *copy = xzalloc(sizeof(*copy));
	*copy = *order;
	if (fiber_spawn(dial_and_relay, copy, err) == 0)
		return 0;
	free(copy);
	return -1;
}
