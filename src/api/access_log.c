#include "api/access_log.h"

#include "api/router.h"
#include "base/log.h"
#include "base/metrics.h"

static struct metric requests = { "airlock_http_requests_total", "Requests that have ended.",
				  COUNTER };
static struct metric latencies = { "airlock_http_request_duration_seconds",
				   "From a request's head to its reply's.", HISTOGRAM };
static bool logs;

void access_log_note_caller(struct http_call *call, const struct caller *caller)
{
	text_copy(http_call_record(call)->org_id, caller->org_id);
	text_copy(http_call_record(call)->key_id, caller->key_id);
}

void access_log_note_sandbox(struct http_call *call, const char *id)
{
	if (id_valid(id, "sbx_"))
		text_copy(http_call_record(call)->sandbox_id, id);
}

static const char *known_method(const char *method)
{
	if (text_among(method, STRINGS("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS",
				       "CONNECT")))
		return method;
	return "other";
}

static void log_request(const struct http_record *record, const char *method, const char *route)
{
	char status[12], duration[32];
	text_print(status, "%d", record->status);
	text_print(duration, "%.3f", (double)(now_us() - record->began_us) / 1e3);
	log_event("info", record->id, "answered",
		  (const struct log_field[]){ { "method", method },
					      { "route", route },
					      { "status", status, true },
					      { "duration_ms", duration, true },
					      { "org_id", record->org_id },
					      { "key_id", record->key_id },
					      { "sandbox_id", record->sandbox_id },
					      { 0 } });
}

static void note(const struct h1_head *head, const struct http_record *record)
{
	scoped(buffer) route = { 0 };
	const char *method = known_method(head->method);
	route_pattern_label(record->route ? record->route : "(none)", &route);
	/* A guest may answer with any number. */
	int code = *h1_reason(record->status) ? record->status : record->status / 100 * 100;
	metric_add(&requests, 1, "method=\"%s\",route=\"%s\",code=\"%d\"", method,
		   buffer_text(&route), code);
	if (record->status)
		metric_observe(&latencies, record->answered_us - record->began_us,
			       "method=\"%s\",route=\"%s\"", method, buffer_text(&route));
	if (logs)
		log_request(record, method, buffer_text(&route));
}

void access_log_open(bool logs_requests)
{
	logs = logs_requests;
	http_observe(note);
}

void access_log_write_metrics(struct buffer *out)
{
	metric_write(&requests, out);
	metric_write(&latencies, out);
}
