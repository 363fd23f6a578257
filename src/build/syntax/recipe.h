/* Reads a recipe, which is SPACE's form of a build, into a plan. */
#pragma once

#include "build/syntax/plan.h"

int recipe_parse(const json_t *recipe, struct plan *plan, struct error *err);
