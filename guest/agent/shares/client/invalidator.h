/* Tells the kernel what to drop from its cache. That waits for requests which are under way, so it
 * is done in order on other threads, while the main one goes on answering. */
#pragma once

#include "base/bytes.h"

void invalidate_name(uint64_t folder_id, const char *name);
/* Drops a file's attributes and pages. If a lookup in its folder, which may be 0, has yet to make
 * the inode, it waits for that. */
void invalidate_file(uint64_t id, uint64_t folder_id);
void invalidator_await_folder(uint64_t folder_id); /* and the calls that are under way in it */

/* Writes a message once all of the above is done. Whoever waits for the message must hold no lock
 * of the kernel's, so it can be the reply to an open or a lock, and to no other request. */
void invalidator_send(int fd, struct bytes message);

/* Drops a range of pages, and then writes a reply, which may be empty. This waits for none of the
 * above, so it suits a write. */
void invalidate_pages(uint64_t id, uint64_t offset, uint64_t length, struct bytes reply);
