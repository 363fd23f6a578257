/* The agent's end of the stream to the daemon: virtio-serial or vsock. */
#pragma once

#include "base/error.h"
#include "wire/agent_protocol.h"
#include "wire/fields.h"
#include "wire/frame.h"

struct link_handlers {
	void (*request)(const struct frame *frame);
	void (*greeted)(void); /* nobody waits any more for the answers to earlier requests */
	void (*presence)(bool is_there);
};

int link_init(const struct link_handlers *handlers, struct error *err);

/* Tag 0 is no request, and is not answered. */
void link_reply(uint32_t tag, const struct buffer *fields); /* fields may be NULL */
void link_reply_with_data(uint32_t tag, struct bytes data);
void link_fail(uint32_t tag, enum agent_step step, int errnum);

/* A reply in parts, which spares large ones a copy. `length` is that of all the fields. */
void link_begin_reply(uint32_t tag, size_t length);
void link_put(struct bytes fields);
void link_put_field(struct field field);
void link_end_reply(void);
