/* Turns a container image into one of ours: from a registry, an OCI layout or `docker save`. */
#pragma once

#include "build/image_state.h"
#include "build/job.h"

/* If the image is the build's context, `name` picks one of several in it, and may be NULL. */
int import_image(struct build_job *job, const char *name, bool from_context,
		 struct image_state *state, struct error *err);
int import_scratch(struct build_job *job, struct image_state *state, struct error *err);

/* Adds the /etc/resolv.conf that every image needs to a layer. */
int import_put_resolver(const struct byte_sink *layer, struct error *err);
