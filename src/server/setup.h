/* All that `airlock serve` has read and opened as root, for the daemon. */
#pragma once

#include <openssl/types.h>

#include "node/local/local.h"
#include "server/cluster_setup.h"
#include "server/parts.h"

struct daemon_setup {
	struct local_options node;
	struct server_options options;
	struct cluster_setup cluster;
	int seed_image;
	int listener;
	SSL_CTX *tls;
	int launcher_pidfd;
	int resizer_pidfd; /* -1 without a loop file */
	char url[320];
	struct secret admin_key;
};

static inline bool has_role(const struct daemon_setup *setup, enum role role)
{
	return setup->cluster.db && setup->cluster.membership.self.role == role;
}
