/* Follows a command's events to its end. When the connection drops, or the server restarts, it
 * attaches again and goes on from the last event. */
#pragma once

#include "client/client.h"

/* An event's `data_base64` is taken out of it, and comes decoded as `output`. */
typedef int event_reader(void *context, const json_t *event, struct bytes output,
			 struct error *err);

/* Fills `err` from an event of the type "error", and returns -1. */
int error_from_event(const json_t *event, struct error *err);

/* `command` is the server's reply to its create. Returns 0 after `process_exited`. */
int client_follow(struct client *client, const json_t *command, event_reader *reader, void *context,
		  struct error *err);
