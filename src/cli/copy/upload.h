/* Copies into a sandbox or a volume, from this machine or from another of those. */
#pragma once

#include "cli/copy/copy.h"

int copy_upload(struct copy *copy, struct error *err);
