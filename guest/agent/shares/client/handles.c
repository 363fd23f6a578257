#include "agent/shares/client/handles.h"

#include "base/clock.h"

#define PIN_LASTS SECONDS(1)

struct pin {
	uint32_t thread; /* 0 if the slot is free */
	struct node *node;
	int64_t ends_at;
};

static struct pin pins[32];
static uint64_t last_handle;

void node_add_open(struct node *node, bool writes)
{
	node->opens++;
	node->writers += writes;
}

/* The file may have been opened again while this call waited. */
static int encode_close(struct call *call, struct buffer *fields)
{
	const struct node *node = call_node(call);
	return node && node->opens ? EBUSY : 0;
}

void node_remove_open(struct node *node, bool writes)
{
	static const struct operation close_file = { SHARE_CLOSE, encode_close };
	node->writers -= writes;
	if (--node->opens)
		return;
	calls_add_own(&close_file, node->id, bytes_of("", 0));
	node_release(node);
}

uint64_t handle_new(void)
{
	last_handle += HANDLE_STEP;
	return last_handle;
}

bool handle_is_lost(const struct node *node, uint64_t handle)
{
	return handle < node->first_sound_handle;
}

void node_lose_handles(struct node *node)
{
	node->first_sound_handle = last_handle + HANDLE_STEP;
}

static struct pin *slot_of(const struct call *call)
{
	return &pins[call->request->head.pid % COUNT(pins)];
}

static void unpin(struct pin *pin)
{
	if (pin->node)
		node_remove_open(take(pin->node), false);
}

void call_fail(const struct call *call, int errnum)
{
	struct pin *pin = slot_of(call);
	if (errnum == ESTALE) {
		unpin(pin);
		*pin = (struct pin){ call->request->head.pid, NULL, deadline_in(PIN_LASTS) };
	}
	kernel_fail(call->request, errnum);
}

bool call_is_retry(const struct call *call)
{
	const struct pin *pin = slot_of(call);
	return pin->thread && pin->thread == call->request->head.pid;
}

void call_pin(const struct call *call, struct node *node)
{
	node_add_open(node, false);
	if (!call_is_retry(call)) {
		node_remove_open(node, false);
		return;
	}
	struct pin *pin = slot_of(call);
	unpin(pin);
	pin->node = node;
}

bool call_has_pinned(const struct call *call, const struct node *node)
{
	return call_is_retry(call) && slot_of(call)->node == node;
}

void call_end_retry(const struct call *call)
{
	if (!call_is_retry(call))
		return;
	unpin(slot_of(call));
	slot_of(call)->thread = 0;
}

int64_t pins_expire(void)
{
	int64_t due = NEVER;
	FOREACH(pin, pins) {
		if (pin->thread && pin->ends_at <= now_ms()) {
			unpin(pin);
			pin->thread = 0;
		}
		if (pin->thread)
			due = lesser(due, pin->ends_at);
	}
	return due;
}
