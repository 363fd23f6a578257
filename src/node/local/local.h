/* The node that is this machine. Its files are in the current folder. */
#pragma once

#include "base/encoding.h"
#include "node/gateway/config.h"
#include "node/node.h"

struct vmm_program {
	const struct vmm_driver *driver;
	int fd;
	struct error why_missing; /* if fd is -1 */
};

/* Descriptors, because they are opened before the daemon gives up root. The node takes the
 * socket; the rest is borrowed until local_node_prepare returns. */
struct local_options {
	const char *id; /* borrowed for good */
	int launcher;
	int kernel, initramfs, modules, imager;
	struct vmm_program programs[2]; /* the best first */
	size_t program_count;
	bool try_kvm, try_emulation, emulation_allowed;
	struct vm_rates rates;
	struct gateway_options gateway;
	uint64_t max_sandboxes, memory_mib, disk_reserve_mib;
	bool (*is_recorded)(void *context, const char *sandbox); /* true if in doubt */
	void *context;
};

/* Takes over the sandboxes that an earlier daemon left running. */
struct node *local_node_open(const struct local_options *options, struct error *err);

bool local_node_has_run(void); /* in this folder; true if in doubt */

int local_node_import_image(int fd, struct digest *digest, struct error *err);

/* Chooses the VMM by starting `image` on it, and drops stored files that neither `images` nor a
 * sandbox needs. Creates wait until this is done. */
int local_node_prepare(struct node *node, const struct local_options *options, const char *image,
		       const struct strings *images, struct error *err);

/* Ends the machines that are no sandbox, and returns the number of sandboxes that run on. */
uint64_t local_node_leave(struct node *node);
