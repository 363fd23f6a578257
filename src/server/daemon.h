/* The unprivileged part of `airlock serve`: starts the server in its role, and stops it. */
#pragma once

#include "server/setup.h"

/* Serves from the current folder until it is told to stop. Returns the exit status. */
int daemon_run(struct daemon_setup *setup);
