/* One interface to every virtual machine monitor. A driver says how to start its program and then
 * talks to it through sockets in the cell; building the cell is not its job.
 *
 * A VMM may have been taken over by its guest, so its replies are hostile too. */
#pragma once

#include "base/text.h"
#include "net/stream.h"

/* What a VMM finds in the root of its cell, besides its program and /lib. */
#define VM_KERNEL "kernel"
#define VM_INITRAMFS "initramfs"
#define VM_IMAGE "image"
#define VM_MODULES "modules"
#define VM_DISK "disk"
#define VM_MEMORY "memory" /* read-only; the VMM maps it privately */
#define VM_STATE "state"   /* the devices' and vCPUs' part of the snapshot to load */
#define VM_NEXT_MEMORY "next.memory"
#define VM_NEXT_STATE "next.state"

#define VM_MAC "06:00:a9:fe:00:15"

struct vm_size {
	uint64_t vcpu, memory_mib, disk_mib;
};

/* A region of the guest's address space that memory is added to while it runs. The saved memory
 * has all of it, as a hole where nothing is plugged. */
struct vm_hotplug {
	uint64_t region_mib;
	uint64_t plugged_mib; /* a part of the machine's memory_mib */
};

/* Per sandbox; 0 is no limit. */
struct vm_rates {
	uint64_t disk_iops, disk_mib_per_s, network_mib_per_s;
};

enum vm_status {
	VM_UNSTARTED,
	VM_RUNNING,
	VM_PAUSED,
	VM_STALLED, /* by a write that found the host's disk full; a resume tries it again */
	VM_BROKEN,  /* stopped by a failure that a resume would only repeat */
};

struct vm {
	const struct vmm_driver *driver;
	bool kvm;
	struct vm_size size;
	struct vm_hotplug hotplug;
	struct vm_rates rates;
	int run_dir, pidfd;           /* borrowed from the cell */
	bool is_broken;               /* its status has been VM_BROKEN, and it counts as crashed */
	const char *unreadable_drive; /* the cause of that, or NULL */
	/* The driver's own. */
	bool just_loaded, has_failed_write;
	uint32_t command_id;
	struct stream *control;
	struct stream *early_agent_link;
	struct saved_pages *saved_pages;
};

/* What a driver may need to save a guest's memory. */
struct vm_memory {
	int maps, pagemap, mem; /* the VMM's /proc files */
	int original;           /* VM_MEMORY */
	int next;               /* VM_NEXT_MEMORY: as last saved, or a copy of VM_MEMORY */
	bool is_first;          /* it is that copy */
	bool tried_before;      /* an earlier save by this VMM came to nothing */
	uint64_t bytes_max; /* that the save may write, if the driver can limit it; 0 is no limit */
};

struct vmm_driver {
	const char *name;
	const char *program;
	const char *supported_versions;
	const char *how_to_install;
	const char *const *data_folders, *const *data_files; /* whichever exist go into /lib */
	uint64_t overhead_mib; /* its own memory, beside the guest's */
	uint64_t hotplug_mib;  /* the region that it boots a guest with; 0 if memory cannot grow */
	bool can_emulate, can_limit_network, can_limit_save;
	/* Whether a write to a full host disk stops the guest. If not, the VMM reports the failure
	 * to the guest, whose agent repeats the write. */
	bool stalls_on_full_disk;
	bool stops_at_failed_read; /* of a drive; if not, the guest is told of the failure */
	bool depends_on_kernel; /* it does not restore on an older host kernel than it saved on */
	bool wants_own_copy;    /* of its program, so that no two cells share its pages */

	/* Reads what `--version` printed. False if that version is not supported. */
	bool (*read_version)(const char *output, char *version, size_t size);
	void (*command_line)(const struct vm *vm, bool restoring, struct strings *argv);

	int (*boot)(struct vm *vm, struct error *err);
	int (*load)(struct vm *vm, struct error *err); /* leaves it paused */
	int (*pause)(struct vm *vm, struct error *err);
	int (*resume)(struct vm *vm, struct error *err); /* it may cut the agent's stream */
	int (*status)(struct vm *vm, enum vm_status *status, struct error *err);
	/* Tells a running guest that VM_DISK has grown to `vm->size`. */
	int (*grow_disk)(struct vm *vm, struct error *err);
	/* Offers a running guest the memory of `vm->hotplug`. NULL without hotplug_mib. */
	int (*plug_memory)(struct vm *vm, struct error *err);
	/* Says without waiting whether the status may be VM_STALLED or VM_BROKEN. */
	bool (*may_have_stalled)(const struct vm *vm, bool disk_is_low);

	/* Does whatever part of a save can be done before the pause. */
	int (*prepare_save)(struct vm *vm, struct vm_memory *memory, struct error *err);
	/* For a paused VM: writes VM_NEXT_STATE and brings VM_NEXT_MEMORY up to date. It may cut
	 * the agent's stream. */
	int (*save)(struct vm *vm, const struct vm_memory *memory, struct error *err);

	/* For a VMM that serves the agent's stream even while the guest is paused; else NULL. Waits
	 * until it has dealt with the end of the last connection. */
	int (*await_hangup)(struct vm *vm, struct error *err);

	/* Waits for the agent if the guest is still booting. */
	struct stream *(*connect_agent)(struct vm *vm, int64_t deadline, struct error *err);
};

extern const struct vmm_driver firecracker_driver, qemu_driver;
extern const struct vmm_driver *const vmm_drivers[]; /* the best first; ends with NULL */

const struct vmm_driver *vmm_driver_named(const char *name);

/* The errors of these two say what to do about them. The second runs the program, and blocks. */
int kvm_check(struct error *err); /* only a boot proves that it works */
int vmm_check_version(const struct vmm_driver *driver, const char *program, char *version,
		      size_t size, struct error *err);

const char *isolation_summary(bool kvm); /* what stands between a guest and the host */

bool vm_alive(const struct vm *vm);
void vm_clear(struct vm *vm); /* releases what is the driver's own */
