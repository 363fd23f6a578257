/* Tells the other servers that share this server's database about a change. A notice only saves
 * them a wait: they also poll for whatever it says. */
#pragma once

enum peer_notice {
	NOTICE_SANDBOX_CHANGED, /* its subject is the sandbox's id */
	NOTICE_AUDIT_WRITTEN,
	NOTICE_GARBAGE_MADE,
	NOTICE_KEY_REVOKED,
	NOTICE_POOLS_CHANGED,
};

struct peers {
	void (*notify)(struct peers *peers, enum peer_notice notice, const char *subject);
};

struct peers *peers_none(void); /* for one machine */

static inline void peers_notify(struct peers *peers, enum peer_notice notice, const char *subject)
{
	peers->notify(peers, notice, subject);
}
