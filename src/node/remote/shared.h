/* Moves the archives that many folders need, and that are uploaded only once: artifacts and, on
 * the way up, bases. An empty file in IMAGE_MARKS marks each artifact that is an image. */
#pragma once

#include "node/remote/transfers.h"

#define IMAGE_MARKS "images"

/* What an upload does about an archive that the bucket has already. */
enum if_stored {
	IF_STORED_LEAVE,
	IF_STORED_RENEW, /* makes it young again, so that a sweep spares it */
};

/* `names` are of artifacts, and of bases that `folder` links to. */
int shared_put_all(struct transfers *transfers, const struct strings *names, const char *folder,
		   enum if_stored if_stored, struct error *err);
int shared_mark_image(const char *digest, struct error *err);
int shared_put_image(struct transfers *transfers, const struct strings *lineage, struct error *err);

bool shared_has_artifact(const char *digest); /* on this node */
int shared_get_artifact(struct transfers *transfers, const char *digest, bool is_image,
			struct error *err);
