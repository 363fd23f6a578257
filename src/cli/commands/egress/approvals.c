/* approvals, approve and reject. */
#include "cli/requests/approvals.h"

#include "cli/commands/commands.h"
#include "cli/requests/calls.h"
#include "cli/requests/connect.h"
#include "command/flags.h"

int approvals_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "approvals [FLAG...] [SANDBOX]",
		.about = "Lists the requests that wait for a person, in sandboxes that have --ask.",
		.tables = { JSON_FLAG(json) },
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	static const struct table_column columns[] = {
		{ "ID", "id" },
		{ "SANDBOX", "sandbox_id" },
		{ "NAME", "sandbox_name" },
		{ "HOST", "host" },
		{ "PORT", "port" },
		{ "METHOD", "method" },
		{ "PATH", "path" },
		{ 0 },
	};
	if (!argv[0])
		return list_and_print("/v1/approvals", json, columns);
	struct error err;
	struct id id;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, 1);
	return list_and_print(path_of("/v1/approvals?sandbox_id=%s", id.text).text, json, columns);
}

static int answer_one(struct client *client, struct operand *approval, struct error *err)
{
	const enum answer *answer = approval->context;
	return approval_answer(client, approval->text, *answer, err);
}

int approve_main(char **argv)
{
	bool once = false, narrow = false, json = false;
	const struct flag own[] = {
		{ "once", 0, NULL, "Add no rule, so that the next such request asks again",
		  .on = &once },
		{ "narrow", 0, NULL, "Add a rule for only this method and path", .on = &narrow },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "approve [FLAG...] ID...",
		.about = "Lets waiting requests go, and adds their hosts and ports to the policy.",
		.tables = { own, JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);
	if (once && narrow)
		exit_with_usage(&usage, "--once adds no rule for --narrow to limit");
	enum answer answer = narrow ? APPROVE_PATH : APPROVE_HOST;
	if (once)
		answer = APPROVE_ONCE;
	return call_for_each(argv, answer_one, &answer, json);
}

static int reject_one(struct client *client, struct operand *approval, struct error *err)
{
	return approval_answer(client, approval->text, REJECT, err);
}

int reject_main(char **argv)
{
	return parse_and_call_for_each("reject [FLAG...] ID...", "Refuses waiting requests.",
				       reject_one, argv);
}
