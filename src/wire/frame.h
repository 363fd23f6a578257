/* Framing on the byte stream between the daemon and a guest's agent.
 *
 * A snapshot or a reconnect can cut that stream in the middle of a frame, and virtio-serial does
 * not tell the guest so. The daemon therefore opens each connection with a greeting that holds a
 * fresh random epoch, and sends nothing more until the agent has echoed it:
 *
 *   greeting  marker[16] epoch:u64 oldest_version:u32 newest_version:u32
 *   frame     length:u32 tag:u32 type:u32 fields[length] epoch:u64
 *
 * The agent looks for a greeting at the end of what it has read; the daemon sees to it that the
 * marker occurs nowhere else. The daemon skips whatever comes before its echo. A frame counts only
 * if it ends with the current epoch, so one that was cut is never acted on. */
#pragma once

#include "base/bytes.h"

#define GREETING_SIZE 32
#define FRAME_OVERHEAD 20
#define FRAME_FIELDS_MAX MIB(2)

extern const struct bytes greeting_marker;

struct greeting {
	uint64_t epoch;
	/* The echo has the chosen version in both, or 0 if there is none in common. */
	uint32_t oldest_version, newest_version;
};

void greeting_put(struct buffer *out, const struct greeting *greeting);
bool greeting_at_end(struct bytes in, struct greeting *greeting);
/* Moves `in` past the echo of `epoch`, or else past all that cannot be its start. */
bool greeting_find_echo(struct bytes *in, uint64_t epoch, struct greeting *echo);

/* How much of `data` can go into one frame without carrying a whole marker. */
size_t marker_free_length(struct bytes data);

struct frame {
	uint32_t tag; /* a reply carries its request's */
	uint32_t type;
	struct bytes fields;
};

enum frame_status { FRAME_WHOLE, FRAME_PARTIAL, FRAME_BROKEN };

void frame_put(struct buffer *out, uint64_t epoch, const struct frame *frame);
/* In parts, for fields that are too large to copy. */
void frame_put_head(struct buffer *out, uint32_t tag, uint32_t type, size_t length);
void frame_put_tail(struct buffer *out, uint64_t epoch);
size_t frame_size(struct bytes start); /* of a partial frame, or 0 if that does not say yet */
enum frame_status frame_next(struct bytes *in, uint64_t epoch, struct frame *frame);
