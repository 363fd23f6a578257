/* One connection to a guest's agent, shared by any number of calling fibers. Whatever the agent
 * sends, it costs at most one frame of memory per call that is waiting. */
#pragma once

#include "net/stream.h"
#include "wire/agent_protocol.h"

struct agent;

/* Takes the stream, also on failure, and greets the agent. */
struct agent *agent_connect(struct stream *stream, int64_t deadline, struct error *err);
void agent_close(struct agent *agent); /* calls under way fail */
bool agent_connected(const struct agent *agent);
bool agent_is_idle(const struct agent *agent); /* connected, with no byte on its way */

struct agent_call {
	enum agent_message type;
	struct buffer request, reply; /* fields */
	/* When the agent answers AGENT_FAILED, the error's `errnum` is its errno. */
	bool refused;
	enum agent_step step;
};
void agent_call_clear(struct agent_call *call);

int agent_ask(struct agent *agent, struct agent_call *call, int64_t deadline, struct error *err);
void agent_tell(struct agent *agent, const struct agent_call *call); /* wants no answer */
