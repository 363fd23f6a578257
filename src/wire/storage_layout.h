/* Where machines, snapshots and images are kept when the data folder has a loop file. The root
 * phase of the server makes this layout, and the daemon works in it. Paths are relative to the
 * state folder, in which each of STORED_FOLDERS is then a link into STORAGE_MOUNT. */
#pragma once

#define STORAGE_MOUNT "storage"
#define BALLOON "balloon" /* in STORAGE_MOUNT; loopfs/balloon.h explains it */
#define STORED_FOLDERS "artifacts", "templates", "snapshots", "machines", "unclaimed", "bases"

/* A machine that was running when the others were moved in stays here until a later start. Its
 * folder in STORAGE_MOUNT is a link. */
#define OUTSIDE "outside"
#define OUTSIDE_MACHINES_FROM_INSIDE "../../" OUTSIDE "/machines/"
