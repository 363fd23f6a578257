/* An image as far as it has been built: its files, and the settings with which commands run. */
#pragma once

#include "base/json.h"
#include "control/templates/images.h"

struct image_state {
	struct cache_entry files;
	json_t *config; /* in the form in which a variant stores it */
};

void image_state_clear(struct image_state *state);
json_t *image_state_identity(const struct image_state *state); /* of its files, for a cache key */

int image_config_check(const json_t *config, struct error *err);

/* Appends `command` to `argv`: an array as it is, and a string behind the image's shell. */
void image_config_add_command(const json_t *config, const json_t *command, struct strings *argv);
