/* What the local node is started with. */
#pragma once

#include "node/gateway/config.h"
#include "vmm/vmm.h"

struct vmm_program {
	const struct vmm_driver *driver;
	int fd;
	struct error why_missing; /* if fd is -1 */
};

/* Files come as descriptors, because they are opened before the daemon gives up root. The node
 * takes the launcher's socket; the rest is borrowed until local_node_prepare returns. */
struct local_options {
	const char *id; /* borrowed for good */
	int launcher;
	int kernel, initramfs, modules, imager, fileserver;
	struct vmm_program programs[2]; /* the best first */
	size_t program_count;
	bool try_kvm, try_emulation, emulation_allowed, has_volume_dir;
	struct vm_rates rates;
	struct gateway_options gateway;
	uint64_t max_sandboxes, memory_mib, disk_reserve_mib;
	struct vm_size largest; /* that the operator allows a sandbox; 0 where the host decides */
	bool (*is_recorded)(void *context, const char *sandbox); /* true if in doubt */
	void *context;
};
