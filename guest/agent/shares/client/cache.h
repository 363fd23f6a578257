/* Keeps the kernel's cache of the share current: says how long a reply holds, and drops what the
 * server says that others have changed. */
#pragma once

#include "agent/shares/client/calls.h"

void cache_set_watched(bool is_watched); /* see SF_UNWATCHED */

enum author { BY_ANYONE, BY_THIS_CALL };
/* Records a node's attributes. Its pages are dropped if somebody else has changed it unreported. */
void cache_note_attributes(struct node *node, const struct share_attributes *attributes,
			   enum author author);
bool have_same_contents(const struct share_attributes *a, const struct share_attributes *b);

struct fuse_attr_out cache_attributes_for_kernel(const struct share_attributes *attributes);
/* Each records what the kernel is about to be told of a name. The first counts a lookup. */
struct fuse_entry_out cache_add_name(struct node *folder, const char *name,
				     const struct share_attributes *attributes, enum author author);
struct fuse_entry_out cache_add_absent_name(struct node *folder, const char *name);

void cache_apply_changes(struct bytes changes);
void cache_suspect_name(struct node *folder, const char *name);
void cache_drop_file(struct node *node);
void cache_drop_everything(void);
void cache_write_back(void); /* the pages that have been changed through mappings */

/* Writes a message once every change that has been reported has taken effect. The limits of
 * invalidator_send hold here too. */
void cache_send_when_current(int fd, struct bytes message);
void cache_reply_when_current(const struct call *call, struct bytes result);
