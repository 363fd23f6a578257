/* What the drivers have in common. */
#pragma once

#include "vmm/vmm.h"

#define VMM_REPLY_TIMEOUT SECONDS(30)
#define VMM_SAVE_TIMEOUT MINUTES(10)
#define VMM_REPLY_MAX KIB(64)

/* A panic, as when the agent dies, restarts the guest at once, and that ends the VMM.
 * A restore can leave the vCPUs' TSCs apart, which kvm-clock makes up for. An emulated guest has
 * no such clock, and one TSC for all of its vCPUs.
 * The last line stops timers that would wake an idle guest several times a second. */
#define GUEST_KERNEL_ARGUMENTS                                                              \
	"console=ttyS0 quiet loglevel=3 panic=-1 pci=off cryptomgr.notests no_timer_check " \
	"tsc=reliable clocksource=kvm-clock i8042.noaux i8042.nomux i8042.dumbkbd "         \
	"swiotlb=noforce "                                                                  \
	"nowatchdog psi=0 sysctl.vm.compaction_proactiveness=0 sysctl.vm.stat_interval=10"

/* Sleeps between tries at something that began at `started`: briefly at first, then longer. */
int vm_wait_to_retry(const struct vm *vm, int64_t started, int64_t deadline, struct error *err);

/* Connects to a socket in the cell, which a VMM that is just starting may not have made yet. */
struct stream *vm_dial(const struct vm *vm, const char *name, int64_t deadline, struct error *err);

/* Reads "MAJOR.MINOR..." after `prefix`. Returns MAJOR * 1000 + MINOR, or 0. */
unsigned version_after(const char *output, const char *prefix, char *version, size_t size);
