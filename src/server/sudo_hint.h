/* Tells a user who has run `airlock serve` without root how to repeat it with sudo. */
#pragma once

#include "base/text.h"

void print_sudo_hint(const struct strings *arguments); /* those after "serve" */
