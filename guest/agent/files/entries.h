/* Describes a file to the daemon. */
#pragma once

#include <sys/stat.h>

#include "base/bytes.h"

void put_entry(struct buffer *fields, const char *path, const struct stat *status);
void send_entry(const char *path, const struct stat *status, bool size_unknown);
