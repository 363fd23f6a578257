#include "build/refusals.h"

#include "base/file.h"
#include "build/job_log.h"
#include "control/egress/audit.h"

#define RECORDS_READ 200 /* of each sandbox */
#define HOSTS_MAX 16

static struct path host_of(const struct audit_record *record)
{
	if (!record->port || text_equal(record->kind, "dns"))
		return path_of("%s", record->host);
	return path_of("%s:%d", record->host, (int)record->port);
}

static int collect(struct build_job *job, const char *sandbox_id, struct strings *hosts,
		   struct error *err)
{
	struct audit_filter filter = { .sandbox_id = sandbox_id,
				       .decision = "deny",
				       .newest_first = true };
	struct page page = { .limit = RECORDS_READ };
	scoped(records) found = { 0 };
	if (audit_query(job->parts->audit, &job->sandbox_spec.caller, &filter, &page, 0, &found,
			err) < 0)
		return -1;
	const struct audit_record *records = found.items;
	for (size_t i = 0; i < found.count && hosts->count < HOSTS_MAX; i++) {
		const struct audit_record *record = &records[i];
		struct path host = host_of(record);
		bool is_by_policy = record->rule[0] && !text_equal(record->kind, "secret");
		if (!is_by_policy || !record->host[0] || strings_contain(hosts, host.text))
			continue;
		strings_add(hosts, "%s", host.text);
		job_log_line(job, "refused: %s", record->reason[0] ? record->reason : host.text);
	}
	return 0;
}

void refusals_record(struct build_job *job)
{
	scoped(strings) hosts = { 0 };
	struct error err;
	if (job->sandbox_ids.count)
		audit_catch_up(job->parts->audit);
	for (size_t i = job->sandbox_ids.count; i-- > 0;)
		if (collect(job, job->sandbox_ids.items[i], &hosts, &err) < 0)
			job_log_line(job, "its refusals could not be read: %s", err.text);
	for (size_t i = 0; i < hosts.count; i++)
		json_array_append_new(job->record.refused_hosts, json_text(hosts.items[i]));
}

void refusals_add_to_error(const struct build_job *job, struct error *err)
{
	const json_t *hosts = job->record.refused_hosts;
	scoped(buffer) text = { 0 };
	buffer_add_text(&text, err->text);
	for (size_t i = 0; i < json_array_size(hosts); i++)
		buffer_printf(&text, "%s%s", i ? ", " : "; the network policy refused ",
			      json_string_value(json_array_get(hosts, i)));
	text_copy(err->text, buffer_text(&text));
}
