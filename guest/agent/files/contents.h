/* The verbs that move files' contents. */
#pragma once

#include "agent/files/session.h"

/* The writable disk's top folder. It stays open only for serve_pack_upper. */
#define DISK_FOLDER_FILENO 3

verb_handler serve_read, serve_write, serve_pack, serve_pack_upper, serve_unpack;
