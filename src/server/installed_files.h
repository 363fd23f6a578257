/* Finds what the server needs besides its own binary: beside that binary, or installed. */
#pragma once

#include "base/file.h"
#include "command/flags.h"
#include "vmm/vmm.h"

/* The paths that the operator has given. Each may be NULL. */
struct installed_paths {
	const char *guest_dir, *kernel, *qemu, *firecracker;
};

// clang-format off
#define INSTALLED_PATH_FLAGS(flags) FLAGS( \
	{ "guest-dir", 0, "DIR", "The guest image (default: beside this program)", \
	  .text = &(flags).guest_dir }, \
	{ "kernel", 0, "FILE", "Another guest kernel, as an ELF vmlinux", \
	  .text = &(flags).kernel }, \
	{ "firecracker", 0, "FILE", "Firecracker (default: found on PATH)", \
	  .text = &(flags).firecracker }, \
	{ "qemu", 0, "FILE", "QEMU (default: qemu-system-x86_64 on PATH)", \
	  .text = &(flags).qemu })
// clang-format on

enum guest_file { GUEST_KERNEL, GUEST_INITRAMFS, GUEST_MODULES, GUEST_SEED, GUEST_FILE_COUNT };

/* The errors of these functions say how to get what is missing. */
int find_own_program(const char *name, struct path *path, struct error *err);
int open_own_program(const char *name, int *fd, struct error *err);
int find_guest_file(const struct installed_paths *flags, enum guest_file file, struct path *path,
		    struct error *err);
int find_vmm(const struct installed_paths *flags, const struct vmm_driver *driver,
	     struct path *path, struct error *err);

int open_installed_file(const struct path *path, struct error *err); /* returns the descriptor */
struct path own_program(void);
