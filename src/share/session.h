/* The server's side of one guest's use of a share. It outlives connections, and does no I/O on
 * them: the caller brings requests, and sends what is added to `out`. */
#pragma once

#include "share/tree.h"

struct share_session;

struct share_session *share_session_new(struct tree *tree); /* borrows the tree */
void share_session_free(struct share_session *session);     /* NULL is fine */
DEFINE_OWNED(share_session, share_session_free);

enum share_step {
	SHARE_BROKEN = -1, /* the connection is to be closed */
	SHARE_NEEDS_MORE,
	SHARE_SERVED,
};

/* Serves the first request in `in` if it is whole, and moves `in` past it. */
enum share_step share_session_serve(struct share_session *session, struct bytes *in,
				    struct buffer *out);

/* Tells the guest of what others have changed since it last heard. */
void share_session_poll(struct share_session *session, struct buffer *out);

void share_session_disconnect(struct share_session *session);
bool share_session_has_locks(const struct share_session *session);
