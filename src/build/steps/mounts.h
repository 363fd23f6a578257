/* The mounts of one RUN. They are there for its command alone, and leave nothing in the image. */
#pragma once

#include "build/steps/cache_mounts.h"

struct mounts {
	struct build_step *step;
	struct mount *items;
	size_t count;
	struct cache_mounts caches;
	bool are_stuck; /* the command has moved one, so the sandbox is of no use to later steps */
};

void mounts_clear(struct mounts *mounts);

/* Reads the step's --mount flags. `inputs` receives what they add to the step's cache key. */
int mounts_read(struct mounts *mounts, struct build_step *step, json_t *inputs, struct error *err);

/* Both work in the stage's open sandbox. The first adds the mounts' variables to `env`. */
int mounts_attach(struct mounts *mounts, struct strings *env, struct error *err);
int mounts_detach(struct mounts *mounts, struct error *err);
