/* The verbs that move files' contents. */
#pragma once

#include "agent/files/session.h"

verb_handler serve_read, serve_write, serve_pack, serve_unpack;
