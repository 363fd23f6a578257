/* Serves a local folder to a sandbox, with this process's rights, beside whatever else it does. */
#pragma once

#include "client/client.h"
#include "client/mount_text.h"

struct served_folder;

/* Opens the folder, so that a mistake shows before a sandbox is made for it. */
struct served_folder *served_folder_new(const struct mount_text *mount, struct error *err);
/* Has the guest unmount it, if it can be reached. NULL is fine. */
void served_folder_free(struct served_folder *folder);
DEFINE_OWNED(served_folder, served_folder_free);

struct folder_destination {
	struct client *client;
	struct id sandbox;
	const char *user;      /* whom the files seem to belong to; NULL for the template's */
	struct fiber *waiting; /* is interrupted if the folder cannot be served any more; or NULL */
};

/* Returns once it is mounted. From then on it is served across lost connections, until the sandbox
 * is deleted or something else takes its path. That is then reported. */
int served_folder_mount(struct served_folder *folder, const struct folder_destination *destination,
			struct error *err);
