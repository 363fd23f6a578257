/* Reads a Dockerfile into a plan. */
#pragma once

#include "build/plan.h"

int dockerfile_parse(const char *text, struct plan *plan, struct error *err);
