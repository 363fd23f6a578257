/* The verbs that mount and unmount, for the steps of a build. */
#pragma once

#include "agent/files/session.h"

verb_handler serve_mount, serve_unmount;
