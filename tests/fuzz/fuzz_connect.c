/* The Connect protocol: two fields of a request, and its framed messages. */
#include "api/e2b/rpc.h"
#include "base/alloc.h"
#include "fuzz.h"

REPLACED(http_call_source);
struct byte_source fake_http_call_source(struct http_call *call)
{
	return peer_source((struct peer *)call);
}

REPLACED(http_call_interrupt_on_hangup);
void fake_http_call_interrupt_on_hangup(struct http_call *call)
{
}

void fuzz(struct bytes input)
{
	struct error err;
	bool is_stream = next_byte(&input) % 2;
	auto_free char *timeout = next_text(&input), *interval = next_text(&input);
	struct h1_head head = { .fields = { { "Connect-Timeout-Ms", timeout },
					    { "Keepalive-Ping-Interval", interval } },
				.field_count = *timeout ? 2 : 0 };
	scoped(peer) client = { input };
	struct e2b_call call = { (struct http_call *)&client, &head };
	for (struct rpc_reader reader = { 0 }; is_stream && rpc_read(&call, &reader, &err) > 0;)
		ENSURE(json_is_object(call.body));
	if (!is_stream && rpc_read_request(&call, &err) == 0)
		ENSURE(json_is_object(call.body) && rpc_wait_deadline(&call) > call.sent_at &&
		       rpc_wait_deadline(&call) <= deadline_in(SECONDS(90)));
	json_decref(call.body);
}
