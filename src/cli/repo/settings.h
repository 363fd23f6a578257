/* Chooses the settings of a checkout that a sandbox gets. Any other could hold a credential, or
 * name a program that the sandbox lacks. */
#pragma once

#include "cli/repo/checkout.h"

/* Writes `config`, `info` and `shallow` in `folder`, which is to be the sandbox's .git. */
int settings_write(const struct checkout *checkout, const char *folder, bool uses_lfs,
		   struct error *err);
