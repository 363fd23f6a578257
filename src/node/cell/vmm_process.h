/* The VMM that runs in a cell, as a process: whether it lives, and what it has printed. The object
 * is counted, because fibers may still wait on it when its sandbox is suspended or deleted. */
#pragma once

#include "base/fiber.h"
#include "base/id.h"
#include "node/cell/cells.h"

/* Whom to tell when a VMM exits without having been asked to. */
struct crash_listener {
	void (*on_crash)(void *context, const char *machine_id);
	void *context;
};

struct vmm_process {
	unsigned references;
	char id[ID_SIZE]; /* of the machine, and of its cell */
	struct vm vm;
	struct watch *pidfd;
	struct crash_listener listener;
	bool ending; /* set by whoever is about to destroy the cell */
	bool exited;
	struct waitq changed;
};

/* Opens the VMM of the cell `id`. `vm` describes the machine, and lacks only its descriptors. */
struct vmm_process *vmm_process_open(struct cells *cells, const char *id, const struct vm *vm,
				     struct crash_listener listener, struct error *err);
struct vmm_process *vmm_process_hold(struct vmm_process *process);
void vmm_process_release(struct vmm_process *process); /* NULL is fine */
DEFINE_OWNED(vmm_process, vmm_process_release);

void vmm_process_await_exit(struct vmm_process *process, int64_t deadline);

/* Adds at most the last `most` bytes of the guest's console; none if it cannot be read. */
void vmm_process_read_console(const struct vmm_process *process, size_t most, struct buffer *text);

/* Appends the end of the guest's console to an error's text. */
void vmm_process_explain(const struct vmm_process *process, struct error *err);
