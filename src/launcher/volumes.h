/* The folders of volumes. Each lies under its id, in the data folder or under --volume-dir, and
 * belongs to VOLUME_UID. The launcher acts as that user here, since a network file system may not
 * trust root. */
#pragma once

#include "base/error.h"

/* Returns a descriptor. A new volume goes under --volume-dir if there is one. */
int volume_folder_open(const char *id, bool creates, struct error *err);
int volume_folder_remove(const char *id, struct error *err); /* if it is empty; absent is fine */
