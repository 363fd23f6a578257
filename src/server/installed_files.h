/* Finds what the server needs besides its own binary: beside that binary, or installed. */
#pragma once

#include "base/file.h"
#include "command/flags.h"
#include "vmm/vmm.h"

/* Where the operator says they are; each may be NULL. */
struct part_flags {
	const char *guest_dir, *kernel, *qemu, *firecracker;
};

// clang-format off
#define PART_FLAGS(flags) FLAGS( \
	{ "guest-dir", 0, "DIR", "The guest image (default: beside this program)", \
	  .text = &(flags).guest_dir }, \
	{ "kernel", 0, "FILE", "Another guest kernel, as an ELF vmlinux", \
	  .text = &(flags).kernel }, \
	{ "firecracker", 0, "FILE", "Firecracker (default: found on PATH)", \
	  .text = &(flags).firecracker }, \
	{ "qemu", 0, "FILE", "QEMU (default: qemu-system-x86_64 on PATH)", \
	  .text = &(flags).qemu })
// clang-format on

enum guest_part { GUEST_KERNEL, GUEST_INITRAMFS, GUEST_MODULES, GUEST_SEED, GUEST_PART_COUNT };

/* Their errors say how to get what is missing. */
int find_own_program(const char *name, struct path *path, struct error *err);
int open_own_program(const char *name, int *fd, struct error *err);
int find_guest_part(const struct part_flags *flags, enum guest_part part, struct path *path,
		    struct error *err);
int find_vmm(const struct part_flags *flags, const struct vmm_driver *driver, struct path *path,
	     struct error *err);

int open_part(const struct path *path, struct error *err); /* returns the descriptor */
struct path own_program(void);
