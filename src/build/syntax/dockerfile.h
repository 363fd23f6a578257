/* Reads a Dockerfile into a plan. */
#pragma once

#include "build/syntax/plan.h"

int dockerfile_parse(const char *text, struct plan *plan, struct error *err);

/* Reads what ONBUILD has recorded in an image: a list of texts, each of which is one instruction.
 */
int dockerfile_parse_triggers(const json_t *triggers, struct plan *plan, struct error *err);
