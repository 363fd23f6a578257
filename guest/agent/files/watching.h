/* The verb that streams changes under a folder, or of one file, for as long as its caller stays. */
#pragma once

#include "agent/files/session.h"

verb_handler serve_watch;
