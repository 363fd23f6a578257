/* Mounts what the command line names: volumes, and local folders that this process serves. */
#pragma once

#include "cli/requests/served_folder.h"

#define VOLUME_FLAG(texts) \
	{ "volume", 'v', "VOLUME:PATH[:ro]", "Mount a volume there", .list = &(texts) }

int add_volume_mounts(json_t *body, const struct strings *texts, struct error *err);

int mount_volume(struct client *client, const char *sandbox_id, const struct mount_text *mount,
		 struct error *err);

/* The mounts that a create cannot make: local folders, and the volumes that lie in them. */
struct late_mounts {
	struct late_mount *items; /* each after those that it lies in */
	size_t count;
};

/* Moves them out of `texts`. */
int late_mounts_take(struct late_mounts *mounts, struct strings *texts, struct error *err);
int late_mounts_make(struct late_mounts *mounts, const struct folder_destination *destination,
		     struct error *err);
void late_mounts_clear(struct late_mounts *mounts);
