/* Removes the files by which the daemons of an earlier boot seem to be running still. */
#pragma once

/* `folder` is the writable disk's part of /run, while no overlay is mounted on it. */
void stale_files_remove(const char *folder);
