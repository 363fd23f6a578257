/* What the files of the remote store share. It keeps two folders:
 *
 *   images/DIGEST   marks an artifact as an image that was put or got
 *   bases/NAME      one more link to each base that some folder links to, to find it by */
#pragma once

#include "base/fiber.h"
#include "node/remote/remote_store.h"
#include "node/storage/disk_room.h"
#include "node/storage/machine_files.h"
#include "store/bucket/archive.h"

#define IMAGE_MARKS "images"
#define BASES "bases"

struct remote_store {
	struct blobs *blobs;
	struct archives *archives;
	uint64_t disk_reserve_mib;
	struct name_lock *locks;
};

/* One call at a time moves a thing. A folder's turn is taken before that of what it needs. */
struct turn {
	struct remote_store *remote_store;
	struct name_lock *lock;
};
int turn_take(struct turn *turn, const char *name, struct error *err);
void turn_clear(struct turn *turn);

/* A folder among the machines, where the next start removes it if its scope does not. */
struct landing {
	struct machine_files files;
	int dir;
};
struct landing landing_new(void);
int landing_open(struct landing *landing, struct error *err);
int landing_fill(struct landing *landing, struct remote_store *remote_store,
		 struct archive *archive, struct error *err); /* if the disk has room */
void landing_clear(struct landing *landing);

/* depot_shared.c: artifacts and bases. `folder` is one that links to the base. */
int shared_put_all(struct remote_store *remote_store, const struct strings *names,
		   const char *folder, bool renews,
		   struct error *err); /* else what exists is left as old as it is */
int shared_get_artifact(struct remote_store *remote_store, const char *digest, bool is_image,
			struct error *err);
int shared_get_base(struct remote_store *remote_store, const char *name, const char *folder,
		    struct error *err);
bool shared_choose_base(const struct machine_files *files, struct id *name); /* and links to it */
void shared_forget_base(const char *name);
int shared_drop_unused_bases(struct error *err); /* blocks */
