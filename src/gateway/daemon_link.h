/* The gateway's connection to the daemon, which may go away and come back. */
#pragma once

#include "wire/gateway_protocol.h"

/* Every member is required. No message is read while a handler runs. */
struct daemon_handlers {
	int (*configure)(struct bytes fields, struct error *err); /* a failure ends the process */
	void (*measured)(void);                                   /* before the counters are sent */
	void (*compare)(struct bytes fields);
	void (*disconnected)(void);
	void (*long_absent)(void); /* for GATEWAY_UNCHECKED_MAX_MS */
};

/* Returns once the daemon has connected and its first configuration is in force. */
int daemon_link_start(int listener, const struct daemon_handlers *handlers, struct error *err);

/* Queues a message, and never waits. */
void daemon_send(enum gateway_message type, const struct buffer *fields);

/* Adds a tag to `request`, sends it, and waits for the answer. A refusal by the daemon becomes the
 * error. If the daemon stays away, the error is ERR_CAPACITY. */
int daemon_ask(enum gateway_message type, struct buffer *request, struct buffer *answer,
	       struct error *err);

/* As daemon_ask, for GATEWAY_DIAL. Returns the connection that the daemon has made. */
struct stream *daemon_dial(struct buffer *request, struct error *err);

/* Reports have a queue of their own, which outlasts a disconnection. If the queue has no room for
 * one more, this counts the report as lost and returns false. */
bool daemon_admit_report(bool is_allowed);
bool daemon_keeps_up(void);        /* it is connected, and the queue is far from full */
bool daemon_has_all_reports(void); /* it is connected, and the queue is empty */
/* Call before each flow, request or lookup, so that a guest cannot outrun its audit log. */
void daemon_await_report_room(void);
