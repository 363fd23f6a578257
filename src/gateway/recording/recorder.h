/* Writes a recorded sandbox's traffic to its file (wire/recording.h). While that is off, or the
 * file is full, every function here does nothing. */
#pragma once

#include "http/channel.h"
#include "policy/verdict.h"
#include "wire/recording.h"

int recorder_start(int fd, uint64_t limit, struct error *err);
void recorder_flush(void); /* it also does that by itself, within a few milliseconds */

void recorder_note_lookup(const char *name, int code);
/* For what goes past unrecorded, such as "a WebSocket". */
void recorder_note_unrecorded(const char *what, const struct destination *to);

/* Stands in for the guest's channel during one exchange, and so records the exchange as the guest
 * sees it: before a secret goes into the request, and after it is masked in the reply. */
struct recorded_channel {
	struct channel channel;
	struct channel *guest; /* NULL unless the exchange is being recorded */
	uint64_t exchange;
	bool has_request_ended, has_reply_ended;
};

/* Returns the channel to use from now on. */
struct channel *recorded_channel_begin(struct recorded_channel *recorded, struct channel *guest,
				       const struct destination *to,
				       const struct envelope *request);
void recorded_channel_clear(struct recorded_channel *recorded);
