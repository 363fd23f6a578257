/* Archives that a client sends before it starts the build that copies from them. The client names
 * each, and is given a token with which to send it. An upload has a record in the database and a
 * file in this node's data folder, and goes when it has not been asked about for 30 minutes. */
#pragma once

#include "build/sources/bundle.h"
#include "control/accounts/caller.h"

struct uploads;

/* `node_id` is "" on one machine. */
struct uploads *uploads_new(struct db *db, struct node *node, const char *node_id);
int uploads_start(struct uploads *uploads, struct error *err); /* removing what has expired */

struct upload_offer {
	struct digest token; /* good for as long as the upload and the caller's key are */
	const char *node_id; /* to which the archive must be sent */
	bool is_present;     /* an archive of this name has come already */
};

/* `name` has at most 128 characters. The build's cache goes by contents, and not by this name. */
int uploads_offer(struct uploads *uploads, const struct caller *caller, const char *name,
		  struct upload_offer *offer, struct error *err);
/* `key_id` becomes the key that the token stands for, once that is known. */
int uploads_receive(struct uploads *uploads, struct bytes token, struct byte_source archive,
		    struct id *key_id, struct error *err);
/* The caller frees the result. ERR_NOT_FOUND if no such archive has come. */
struct bundle *uploads_open(struct uploads *uploads, const struct caller *caller, const char *name,
			    struct error *err);
