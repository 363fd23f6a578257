/* A cell's view of the file system: the files granted to it, a few devices, and nothing else. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "wire/launcher_protocol.h"

struct grant {
	const char *name;
	enum grant_access access;
	int file;       /* borrowed */
	int mount;      /* the grant's own, once it is prepared */
	bool is_volume; /* which the launcher has opened itself */
};

/* In the launcher: checks that the file is the daemon's to give, and makes a mount of it. */
int grant_prepare(struct grant *grant, uid_t daemon, uid_t user, struct error *err);

/* In a new mount namespace: begin, add what a VMM needs if it is one, and enter. */
int cell_root_begin(struct error *err);
/* Adds devices and CELL_RUN. Standard output and error become the console file. */
int cell_root_equip_vmm(uid_t vmm, bool kvm, struct error *err);
int cell_root_enter(const struct grant *grants, size_t count, struct error *err);
