/* An HTTP/2 connection, over nghttp2, with each stream as a channel. A stream's window opens only
 * as its body is read, so a stalled one holds up no other and costs a bounded amount. */
#pragma once

#include "http/channel.h"
#include "net/stream.h"

#define H2_PREFACE "PRI * HTTP/2.0\r\n"

struct h2;

/* Called for each new request, and must not wait. An acceptor that returns true owns the channel,
 * which holds `request`. */
typedef bool h2_acceptor(void *context, struct channel *channel, struct envelope *request);

/* Both borrow the stream. */
struct h2 *h2_serve(struct stream *stream, h2_acceptor *accept, void *context, struct error *err);
struct h2 *h2_connect(struct stream *stream, bool over_tls, struct error *err);

void h2_await_end(struct h2 *h2);
void h2_free(struct h2 *h2); /* ends the connection, and waits for its channels to be closed */

bool h2_takes_requests(struct h2 *h2);
struct channel *h2_channel_open(struct h2 *h2);
/* Has the calling fiber interrupted, once, if the peer resets the stream. */
void h2_channel_interrupt_on_reset(struct channel *channel);
/* Tells the peer that its request was not acted on. The peer's next read fails with ERR_BUSY. */
void h2_channel_refuse(struct channel *channel);
void h2_channel_close(struct channel *channel); /* resets the stream, unless it has ended */
