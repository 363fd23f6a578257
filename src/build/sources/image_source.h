/* Reads the manifest and the blobs of a container image, and checks each against its digest. The
 * image is in a registry, or in a bundle that holds an OCI layout or the output of `docker save`.
 */
#pragma once

#include "build/sources/bundle.h"
#include "build/sources/registry.h"

struct image_source {
	const struct bundle *bundle; /* NULL if the image is in the registry */
	struct registry registry;
};

void image_source_clear(struct image_source *source);

/* Follows indexes down to the manifest for linux/amd64. In a bundle, `name` picks one of several
 * images, and may be NULL. The manifest of `docker save` is translated, and has `is_saved` set. */
json_t *image_source_manifest(struct image_source *source, const char *name, struct error *err);

json_t *image_source_config(struct image_source *source, const json_t *manifest, struct error *err);
int image_source_copy_layer(struct image_source *source, const json_t *descriptor,
			    const struct byte_sink *sink, struct error *err);

/* Whether a descriptor's platform, or an image's configuration, fits linux/amd64. */
bool platform_is_supported(const json_t *platform);
