#include "command/hints.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/json.h"

#define RULE_ADVICE "; add {"
#define TO_ALLOW " to egress.allow"
#define TO_EXEMPT " to tls_interception_exemptions, or turn tls_interception on"

/* Replaces a field's name by its flag, but only at the start of a message, where a user's own text
 * never is. */
static char *with_flag_for_field(const char *text)
{
	static const struct {
		const char *field, *flag;
	} flags[] = {
		{ "resources.vcpu ", "--cpus " },
		{ "resources.memory_mib ", "--memory, in MiB, " },
		{ "resources.disk_mib ", "--disk, in MiB, " },
		{ "idle_action ", "--idle-action " },
		{ "ready_timeout ", "--ready-timeout " },
		{ "exclude_globs ", "--exclude " },
	};
	FOREACH(each, flags) {
		const char *rest = text_after(text, each->field);
		if (rest)
			return xformat("%s%s", each->flag, rest);
	}
	return xstrdup(text);
}

/* Turns a JSON selector into HOST[:PORT]. A guest chose the host, and the user may paste it into a
 * shell, so only a plain one is accepted. */
static bool read_selector(struct bytes json, struct path *target)
{
	json_auto_t *selector = json_parse(json, &(struct error){ 0 });
	const char *domain = json_get_text(selector, "domain");
	const char *host = domain ? domain : json_get_text(selector, "ip");
	if (!text_made_of(host, LETTERS DIGITS "._-", 1, 255) || *host == '-')
		return false;
	json_int_t port = json_integer_value(json_array_get(json_object_get(selector, "ports"), 0));
	if (port)
		*target = path_of("%s:%lld", host, port);
	else
		*target = path_of("%s", host);
	return true;
}

char *hint_for_cli(const char *text, const char *sandbox)
{
	const char *advice = strstr(text, RULE_ADVICE);
	const char *end = advice ? strchr(advice, '}') : NULL;
	if (!end)
		return with_flag_for_field(text);
	const char *start = strchr(advice, '{');
	struct path target;
	if (!read_selector(bytes_of(start, (size_t)(end + 1 - start)), &target))
		return xstrdup(text);

	int kept = (int)(advice - text);
	const char *rest = text_after(end + 1, TO_EXEMPT);
	if (rest)
		return xformat("%.*s; add --exempt %s%s", kept, text, target.text, rest);
	rest = text_after(end + 1, TO_ALLOW);
	if (!rest)
		return xstrdup(text);
	if (!sandbox)
		return xformat("%.*s; add --allow %s%s", kept, text, target.text, rest);
	return xformat("%.*s; run: airlock policy allow %s %s%s", kept, text, sandbox, target.text,
		       rest);
}

static const char *detail_of(const struct error *err, const char *key)
{
	for (size_t i = 0; i < err->detail_count; i++)
		if (text_equal(err->details[i].key, key))
			return err->details[i].value;
	return NULL;
}

void hint_add_next_step(const struct error *err, struct buffer *message)
{
	const char *state = detail_of(err, "state");
	const char *id = detail_of(err, "sandbox_id");
	const char *cause = detail_of(err, "state_reason");
	if (!id_valid(id, "sbx_"))
		return;
	if (text_among(state, STRINGS("paused", "pausing", "suspended", "suspending")))
		buffer_printf(message, "; to let it run on: airlock wake %s", id);
	else if (text_among(state, STRINGS("stopped", "stopping")))
		buffer_printf(message, "; to boot it from its disk: airlock start %s", id);
	else if (text_equal(cause, "files_missing"))
		buffer_printf(message, "; put that back or roll back, and then: airlock start %s",
			      id);
	else if (text_equal(cause, "files_damaged"))
		buffer_printf(message, "; roll back, or boot it from its disk: airlock start %s",
			      id);
	else if (text_equal(cause, "guest_crashed"))
		buffer_printf(message,
			      "; `airlock logs` has its console; to try a boot from its disk: "
			      "airlock start %s",
			      id);
	else if (text_equal(state, "failed"))
		buffer_printf(message, "; to try a boot from its disk: airlock start %s", id);
}
