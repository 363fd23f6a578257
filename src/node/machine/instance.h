/* One run of a machine: a cell with its VMM and gateway, and the way to the guest's agent. It is
 * counted, because a command may still wait on it when the sandbox is suspended or deleted. */
#pragma once

#include "node/cell/cells.h"
#include "node/gateway/config.h"
#include "node/gateway/link.h"
#include "node/guest/agent.h"
#include "node/machine/capacity.h"
#include "node/node.h"
#include "node/storage/machine_files.h"

/* What all of a node's instances share. */
struct host {
	struct cells *cells;
	struct vm_rates rates;
	struct capacity *capacity;
	bool emulation_allowed, clones_are_reflinks;
	bool leaving; /* the daemon is stopping, and starts nothing more */
	/* Starting is all CPU: more at once than this would only make each one late. */
	struct semaphore booting, restoring;
	void (*on_crash)(struct host *host, const char *machine_id);
	struct gateway_kit gateway_kit;
	const struct node_owner *owner; /* NULL at first */
	struct waitq owner_came;
};

int host_allows(const struct host *host, const struct platform *platform, struct error *err);

struct instance {
	unsigned references;
	struct host *host;
	char id[ID_SIZE];
	struct vm vm;
	struct watch *process;
	bool ending, exited;
	struct agent *agent;
	bool dialing;
	bool holding_calls; /* while a snapshot is taken */
	unsigned calls;     /* under way, that could not simply be repeated */
	struct conduit *conduits;
	size_t conduit_count;
	struct gateway_link gateway;
	struct waitq changed;
};

/* On failure a cell may be left, for cells_destroy. */
struct instance *instance_launch(struct host *host, const char *id, struct machine_files *files,
				 bool restoring, struct error *err);
struct instance *instance_adopt(struct host *host, const char *id, const struct manifest *manifest,
				struct error *err);
int instance_end(struct instance *instance, struct error *err);

struct instance *instance_hold(struct instance *instance);
void instance_release(struct instance *instance);
DEFINE_OWNED(instance, instance_release);

/* Connects to the agent unless that is done; instance_ask does so too. */
int instance_reach_agent(struct instance *instance, int64_t deadline, struct error *err);
/* Until it is greeted, an agent that has lost its daemon holds commands up for their output. */
void instance_greet_agent_soon(struct instance *instance);
int instance_ask(struct instance *instance, struct agent_call *call, int64_t deadline,
		 struct error *err);

int instance_measure(struct instance *instance, struct node_usage *usage, struct error *err);

/* Its last bytes; none if it cannot be read. */
void instance_read_console(const struct instance *instance, size_t most, struct buffer *text);

/* Adds the console's last words to an error. */
int instance_explain(const struct instance *instance, struct error *err);
