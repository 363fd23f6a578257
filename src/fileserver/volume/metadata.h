/* How a guest's file is kept on the host. The host has only folders and regular files, all of one
 * user. A file's type, permissions, owners and id are data in an extended attribute, and a symbolic
 * link is a file that holds its target. Each call fails with -1 and errno. */
#pragma once

#include "share/tree.h"

/* A file without the attribute, which an operator has put there, counts as root's. */
int metadata_read(int fd, struct share_attributes *attributes);
int metadata_write(int fd, const struct share_attributes *attributes);

uint64_t metadata_new_id(void);
