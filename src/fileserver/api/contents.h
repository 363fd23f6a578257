/* The verbs that read and write one file of a volume. */
#pragma once

#include "fileserver/api/call.h"

verb_handler serve_read, serve_write;
