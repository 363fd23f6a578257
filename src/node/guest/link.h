/* The way to the agent of one running guest. The link connects on demand, and again whenever a
 * pause or a snapshot has cut the connection. It is counted, because a command may still wait on
 * it when the sandbox is suspended or deleted. */
#pragma once

#include "node/cell/vmm_process.h"
#include "node/guest/agent.h"

/* A guest stream, as far as the link must know it: after each greeting, the link tells the agent
 * which streams are still open, and the agent drops the others. */
struct stream_entry {
	uint64_t id;
	bool is_cut;
	struct stream_entry *prev, *next;
};

struct guest_link {
	unsigned references;
	struct vmm_process *vmm;
	struct agent *agent; /* NULL until the first greeting, and after a disconnect */
	bool is_dialing, is_silenced;

	bool is_accepting;           /* the guest runs, and has its time and identity */
	bool is_holding_calls;       /* while a snapshot is taken */
	unsigned unrepeatable_calls; /* under way */

	struct stream_entry *streams;
	size_t stream_count;
	struct waitq changed;
};

struct guest_link *guest_link_new(struct vmm_process *vmm);
struct guest_link *guest_link_hold(struct guest_link *link);
void guest_link_release(struct guest_link *link); /* NULL is fine */
DEFINE_OWNED(guest_link, guest_link_release);

int guest_link_connect(struct guest_link *link, int64_t deadline, struct error *err);
/* Connects in the background. An agent that has lost its daemon holds commands up for their
 * output until it is greeted. */
void guest_link_connect_soon(struct guest_link *link);
void guest_link_disconnect(struct guest_link *link); /* calls under way fail */

/* Makes a call of the node's own, whether or not the guest accepts users' calls. */
int guest_link_ask(struct guest_link *link, struct agent_call *call, int64_t deadline,
		   struct error *err);

/* Makes a user's call. It waits while calls are held, and fails with ERR_UNAVAILABLE unless the
 * guest accepts calls. `link` is NULL for a sandbox that has no VMM. */
int guest_link_call(struct guest_link *link, struct agent_call *call, int64_t deadline,
		    struct error *err);

void guest_link_tell(struct guest_link *link, const struct agent_call *call); /* may be lost */

/* Keeps every byte off the link until the second function is called. A connection that has bytes
 * on their way is cut. Returns whether one is left. */
bool guest_link_silence(struct guest_link *link);
void guest_link_end_silence(struct guest_link *link);

/* A resume cuts the connection. So that no call is lost to a snapshot, the first function keeps
 * new calls back, and briefly waits for those under way that could not be repeated. */
void guest_link_hold_calls(struct guest_link *link);
void guest_link_release_calls(struct guest_link *link);

void guest_link_add_stream(struct guest_link *link, struct stream_entry *entry);
void guest_link_remove_stream(struct guest_link *link, struct stream_entry *entry);

int guest_not_running(struct error *err); /* fills in ERR_UNAVAILABLE, and returns -1 */
