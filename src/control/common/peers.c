#include "control/common/peers.h"

static void notify_nobody(struct peers *peers, enum peer_notice notice, const char *subject)
{
}

struct peers *peers_none(void)
{
	static struct peers none = { notify_nobody };
	return &none;
}
