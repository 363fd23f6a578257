/* The unprivileged part of `airlock serve`: puts the store, the node and the API together. */
#pragma once

#include <openssl/types.h>

#include "control/control.h"
#include "node/local.h"

/* All that root has opened for it. */
struct daemon_setup {
	struct local_options node;
	struct control_options control;
	int seed_image;
	int listener;
	SSL_CTX *tls;
	int launcher_pidfd;
	char url[320];
	struct secret admin_key;
};

/* Serves from the current folder until it is told to stop. Returns the exit status. */
int daemon_run(struct daemon_setup *setup);
