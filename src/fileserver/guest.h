/* Serves a volume to one guest, over the connections that the daemon makes for it. */
#pragma once

#include "share/tree.h"

/* It returns only after a failure, with errno set. */
int serve_guest(int listener, int inotify, struct tree *tree);
