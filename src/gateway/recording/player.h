/* Answers a replay's requests and lookups from a recording, and notes where they differ from it. */
#pragma once

#include "http/channel.h"
#include "policy/verdict.h"
#include "wire/recording.h"

int player_start(int fd, const struct traffic_terms *terms, struct error *err);
bool player_is_on(void); /* it is a replay, which has not gone live */
bool player_may_go_live(void);

/* Comes before anything leaves. In a replay it fails, unless that may go live, which it then does.
 * `what` is a few words, such as "a connection". */
int player_let_out(const char *what, const struct destination *to, struct error *err);

enum played {
	PLAYED_FAILED = -1, /* and nothing was sent */
	PLAYED_WHOLE,
	PLAYED_BROKEN, /* the reply stops short, as it did then */
	NOT_PLAYED,    /* the request is to be made for real, and its body is unread */
};
enum played player_answer(struct channel *guest, const struct destination *to,
			  const struct envelope *request, struct error *err);

/* `code` gets the recorded DNS code. A lookup of an address uses its record up. */
enum played player_look_up(const char *name, bool is_of_address, int *code, struct error *err);

/* Adds the findings since the last call, as GF_FINDING. That includes the recorded requests before
 * the offset `until` that have not been made. */
void player_report(uint64_t until, struct buffer *fields);
