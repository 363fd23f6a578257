/* Keeps the values of variables out of a history, by writing stars over them. No I/O. */
#pragma once

#include "base/json.h"

/* A shorter value is no secret that a mask could keep, and would be found everywhere. */
#define MASKED_LENGTH_MIN 6
/* A longer value is masked in fragments, which bounds the search at a cut end. */
#define MASKED_FRAGMENT_MAX 256

/* Zero masks nothing. */
struct masks {
	struct strings fragments;
};

void masks_add_variables(struct masks *masks, json_t *variables); /* NULL adds none */
void masks_clear(struct masks *masks);

/* Which ends of a text were cut from more, and so may hold a part of a value. */
enum cut_ends { CUT_NOWHERE = 0, CUT_AT_START = 1, CUT_AT_END = 2 };

/* The text keeps its length. Other fibers run meanwhile. */
void masks_apply(const struct masks *masks, struct buffer *text, unsigned cut_ends);
