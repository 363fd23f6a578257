#include "gateway/report.h"

#include <string.h>

#include "gateway/daemon_link.h"
#include "gateway/gateway.h"

#define REPORTED_PATH_MAX 200

/* The query is left out, because it may hold a credential. */
static void put_path(struct buffer *fields, const char *target)
{
	char path[REPORTED_PATH_MAX + 1];
	size_t length = strcspn(target, "?");
	length = lesser(length, REPORTED_PATH_MAX);
	memcpy(path, target, length);
	path[length] = 0;
	field_put_text(fields, GF_PATH, path);
}

static void send_report(const struct report *report, bool is_allowed, const char *reason)
{
	if (!daemon_admit_report(is_allowed))
		return;
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, GF_KIND, report->kind);
	field_put_u64(&fields, GF_ALLOWED, is_allowed);
	field_put_text(&fields, GF_HOST, destination_host(report->to).text);
	field_put_u64(&fields, GF_PORT, report->to->port);
	field_put_text(&fields, GF_METHOD, report->method);
	field_put_text(&fields, GF_RULE, report->verdict ? report->verdict->rule : NULL);
	field_put_text(&fields, GF_REASON, reason);
	field_put_text(&fields, GF_SECRET, report->secret_name);
	field_put_text(&fields, GF_SECRET_ID, report->secret_id);
	if (report->path)
		put_path(&fields, report->path);
	daemon_send(GATEWAY_REPORT, &fields);
}

void report_allowed(const struct report *report)
{
	send_report(report, true, NULL);
}

void report_failure(const struct report *report, const struct error *why)
{
	bool was_allowed = why->kind == ERR_UNAVAILABLE || why->kind == ERR_TIMEOUT ||
			   why->kind == ERR_NOT_FOUND;
	bool is_tcp = report->kind == REPORT_TCP || report->kind == REPORT_HTTP;
	if (is_tcp && !was_allowed)
		counters.tcp_denied++;
	send_report(report, was_allowed, why->text);
}
