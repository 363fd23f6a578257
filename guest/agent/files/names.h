/* The verbs that leave a file's contents alone. */
#pragma once

#include "agent/files/session.h"

verb_handler serve_stat, serve_list, serve_mkdir, serve_remove, serve_rename;

/* Makes every folder in the first `length` bytes of the path. */
int make_folders(const char *path, size_t length, struct error *err);
