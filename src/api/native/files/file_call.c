#include "api/native/files/file_call.h"

#include "api/native/route.h"

int file_call_open(struct request *request, const char *user, struct file_link *link,
		   struct error *err)
{
	http_call_interrupt_on_hangup(request->call);
	if (request->route->served_at == AT_VOLUME)
		return file_link_open_volume(link, request->services->volumes, &request->caller,
					     request->params[0], user, err);
	return file_link_open(link, request->services->connections, &request->caller,
			      request->params[0], user, err);
}

int file_call_change(struct request *request, const char *user, enum repetition repetition,
		     file_change_fn *change, void *context, struct error *err)
{
	scoped(file_link) link = { 0 };
	struct idempotency_record record;
	if (file_call_open(request, user, &link, err) < 0)
		return -1;
	enum request_status status = guest_calls_begin(
		request->services->guest_calls, &request->caller, &request->idempotency,
		json_pack("[sO]", request->params[0], request->body), &record, err);
	if (status != REQUEST_NEW)
		return submission_result(status);

	/* A client that gives up will ask again, and must then find out how it went. */
	if (request->idempotency.key)
		http_call_ignore_hangup(request->call);
	int result = change(&link, context, err);
	guest_calls_end(request->services->guest_calls, &record,
			result == 0 && repetition == RUNS_ONCE);
	return result;
}
