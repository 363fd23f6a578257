/* The image's tree of names. Contents go straight into the file system; names stay in memory until
 * the end, since a later entry may take any away. A base's folder is read when it is first opened,
 * and written only if it has changed, so the cost is that of what the layers touch. */
#pragma once

#include <uthash.h>

#include "image/ext4.h"

struct name {
	char *text;
	uint32_t inode;
	mode_t type;
	struct name *parent; /* NULL while it is detached */
	unsigned layer;      /* the last that has touched it; 0 is the base */
	UT_hash_handle hh;

	/* Of a folder. */
	struct name *children;
	unsigned depth;
	bool is_unread, is_changed;
	bool is_from_base;   /* and still has the name that it has there */
	bool is_set_aside;   /* for image/changes.c */
	bool has_final_time; /* for image/copies.c */
};

int names_begin(bool has_base, struct error *err);
int names_finish(struct error *err); /* writes the folders */
struct name *names_root(void);

void names_begin_layer(void);
void name_touch(struct name *name);
bool name_is_touched(const struct name *name); /* by this layer */

/* Every `folder` below must have been opened. The root is open, and so is a new folder. */
int name_open(struct name *folder, struct error *err);
struct name *name_find(const struct name *folder, const char *text);

/* The name must not exist yet. */
struct name *name_create(struct name *folder, const char *text, const struct tar_entry *entry,
			 const struct byte_source *contents, struct error *err);
/* Makes a hard link, in the place of whatever has the name. */
int name_link(struct name *folder, const char *text, const struct name *original,
	      struct error *err);
int name_remove(struct name *name, struct error *err); /* with all below it; it may be detached */

void name_detach(struct name *name);
int name_attach(struct name *folder, const char *text, struct name *detached, struct error *err);
