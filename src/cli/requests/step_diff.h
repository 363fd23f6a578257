/* Prints what has changed between two steps of a recorded sandbox. */
#pragma once

#include "client/client.h"

struct step_diff {
	const char *from, *to; /* as the user typed them; `to` may be NULL */
	const char *const *paths;
	bool lists_only, json;
};

int step_diff_print(const char *sandbox, const struct step_diff *diff, struct error *err);
