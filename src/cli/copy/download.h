/* Copies from a sandbox or a volume to this machine. */
#pragma once

#include "cli/copy/copy.h"

int copy_download(void *copy, struct error *err);
int copy_download_to_stdout(struct copy *copy, struct error *err);
