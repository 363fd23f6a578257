/* The computer that machines run on: its launcher, its limits, and the platform that it boots. */
#pragma once

#include "node/gateway/link.h"
#include "node/machine/capacity.h"
#include "node/storage/machine_files.h"
#include "node/volumes/servers.h"

struct host {
	struct cells *cells;
	struct gateways gateways;
	struct volume_servers volume_servers;
	bool has_mounted_volumes;       /* so spares are worth preparing for that */
	const struct node_owner *owner; /* NULL until host_attach */
	struct crash_listener crash_listener;

	struct capacity capacity;
	struct vm_rates rates;
	bool emulation_allowed, has_reflinks, has_volume_dir;
	/* Starting is all CPU: more at once than these let through would only make each one late.
	 */
	struct semaphore booting, restoring;

	struct platform platform; /* zero until it is ready */
	bool is_ready;
	struct waitq became_ready;
	bool is_leaving; /* the daemon is stopping, and starts nothing more */
};

void host_attach(struct host *host, const struct node_owner *owner);
void host_leave(struct host *host);

/* Tells the owner that an inspection of the sandbox may show something new. */
void host_report_change(const struct host *host, const char *sandbox);

void host_set_platform(struct host *host, const struct platform *platform); /* makes it ready */
void host_await_platform(struct host *host); /* also in a fiber that has been interrupted */

/* Checks that a machine may start on `platform` now. */
int host_check_platform(const struct host *host, const struct platform *platform,
			struct error *err);

/* The room that a clone of the disk of `source` takes. */
uint64_t host_clone_mib(const struct host *host, const struct machine_files *source);
/* Runs a step that clones the disk of `files->source_folder`, once there is room for that. It uses
 * and clears `room`, which may be empty. */
int host_clone(struct host *host, files_step *step, const struct machine_files *files,
	       struct disk_claim *room, struct error *err);
