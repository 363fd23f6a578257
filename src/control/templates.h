/* Names for the images that sandboxes start from. */
#pragma once

#include "control/control.h"
#include "store/sandboxes.h"

#define SEED_TEMPLATE "seed"

/* `name`, `name:tag` or `name@sha256:HEX`. */
struct template_ref {
	char name[256], tag[129], hex_prefix[DIGEST_SIZE];
};
int template_ref_parse(const char *text, struct template_ref *ref, struct error *err);

int templates_resolve(struct control *control, const struct template_ref *ref,
		      struct template *template, struct error *err);
int templates_publish(struct control *control, const char *name, const struct digest *image,
		      struct error *err); /* as latest */
