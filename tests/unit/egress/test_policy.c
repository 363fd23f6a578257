#include "base/text.h"
#include "policy/git.h"
#include "policy/verdict.h"
#include "unit.h"

#define PUBLIC IPV4(198, 51, 100, 7)

/* The JSON is written with ' for ". */
static struct policy *parse(const char *own, const char *profiles, struct error *err)
{
	char text[2048];
	text_print(text, "{'policy':{%s},'profiles':[%s],'eligible':[{'cidr':'10.9.0.0/16'}]}", own,
		   profiles);
	for (char *at = text; (at = strchr(at, '\''));)
		*at = '"';
	json_auto_t *source = json_parse(bytes_of_text(text), err);
	assert_non_null(source);
	return policy_parse(source, err);
}

static void names_have_one_form(void **state)
{
	static const struct {
		struct bytes text;
		const char *name;
	} cases[] = {
		{ LITERAL("A.Test."), "a.test" },
		{ LITERAL("_srv._tcp.xn--a-b.test"), "_srv._tcp.xn--a-b.test" },
		{ LITERAL("1.a.test"), "1.a.test" },
		{ LITERAL("") },
		{ LITERAL(".") },
		{ LITERAL("test") },
		{ LITERAL("a..test") },
		{ LITERAL("a.test..") },
		{ LITERAL(".a.test") },
		{ LITERAL("-a.test") },
		{ LITERAL("a-.test") },
		{ LITERAL("a.test\0.b.test") },
		{ LITERAL("a.t\xc3\xa9st") },
		{ LITERAL("[a.test]") },
		{ LITERAL("1.2.3.4") },
		{ LITERAL("127.1") },
		{ LITERAL("1.0x7f") },
		{ LITERAL("a.test ") },
		{ LITERAL(
			"a234567890123456789012345678901234567890123456789012345678901234.test") },
	};
	FOREACH(row, cases) {
		char name[NAME_SIZE];
		bool valid = name_normalise(row->text, name);
		if (valid != (row->name != NULL) || (valid && !text_equal(name, row->name)))
			fail_msg("wrong answer for '%s'", row->text.at);
	}
}

static void ranges_are_exact(void **state)
{
	static const struct {
		const char *text;
		bool valid;
		struct range range;
	} cases[] = {
		{ "0.0.0.0/0", true, { 0, UINT32_MAX } },
		{ "1.2.3.4/32", true, { IPV4(1, 2, 3, 4), IPV4(1, 2, 3, 4) } },
		{ "1.2.3.4/24", true, { IPV4(1, 2, 3, 0), IPV4(1, 2, 3, 255) } },
		{ "::ffff:1.2.3.4/120", true, { IPV4(1, 2, 3, 0), IPV4(1, 2, 3, 255) } },
		{ "::/0", true, { 1, 0 } },
		{ "1.2.3.4/33" },
		{ "1.2.3.4/" },
		{ "1.2.3" },
		{ "01.2.3.4" },
		{ "::/129" },
		{ "" },
	};
	FOREACH(row, cases) {
		struct range range = { 0 };
		if (range_parse(row->text, &range) != row->valid ||
		    range.first != row->range.first || range.last != row->range.last)
			fail_msg("wrong answer for '%s'", row->text);
	}
}

#define ALLOW(selectors) "'egress':{'allow':[" selectors "]}"
#define ALL "'egress':{'default_action':'allow'}"
#define NAME "{'domain':'a.test'}"
#define EXEMPT(selector) ",'tls_interception_exemptions':[" selector "]"

static void verdicts(void **state)
{
	enum outcome { DENIED, BY_NAME, BY_ADDRESS };
	static const struct {
		const char *own, *profile;
		struct destination to;
		uint32_t resolved;
		enum outcome outcome;
	} cases[] = {
		{ "", "", { "a.test", PUBLIC, 443 }, PUBLIC, DENIED },
		{ ALLOW(NAME), "", { "a.test", IPV4(10, 0, 0, 1), 443 }, PUBLIC, BY_NAME },
		{ ALLOW(NAME), "", { "a.test", PUBLIC, 8443 }, PUBLIC, DENIED },
		{ ALLOW(NAME), "", { "a.test", PUBLIC, 443, CARRY_RAW }, PUBLIC, DENIED },
		{ ALLOW(NAME), "", { "a.test", PUBLIC, 443 }, IPV4(10, 8, 0, 1), DENIED },
		{ ALLOW(NAME), "", { "a.test", PUBLIC, 443 }, IPV4(10, 9, 0, 1), BY_NAME },
		{ ALLOW("{'domain':'a.test','ports':[22,443]}"),
		  "",
		  { "a.test", PUBLIC, 22, CARRY_RAW },
		  PUBLIC,
		  BY_NAME },
		{ ALLOW("{'domain':'a.test','ports':[22,443]}"),
		  "",
		  { "a.test", PUBLIC, 443, CARRY_RAW },
		  PUBLIC,
		  DENIED },
		{ ALLOW("{'domain':'a.test','ports':[22]}"),
		  "",
		  { "a.test", PUBLIC, 443 },
		  PUBLIC,
		  DENIED },
		{ ALLOW(NAME), "", { "a.test", PUBLIC, 443, CARRY_UNOPENED_TLS }, PUBLIC, DENIED },
		{ ALLOW(NAME) EXEMPT(NAME),
		  "",
		  { "a.test", PUBLIC, 443, CARRY_UNOPENED_TLS },
		  PUBLIC,
		  BY_NAME },
		/* The guest aims at an exempt address, but the name leads elsewhere. */
		{ ALLOW(NAME) EXEMPT("{'ip':'198.51.100.7'}"),
		  "",
		  { "a.test", PUBLIC, 443, CARRY_UNOPENED_TLS },
		  PUBLIC + 1,
		  DENIED },
		/* An exempt name is claimed at an address that is allowed for other reasons. */
		{ ALLOW("{'ip':'198.51.100.7'}") EXEMPT(NAME),
		  "",
		  { "a.test", PUBLIC, 443, CARRY_UNOPENED_TLS },
		  PUBLIC + 1,
		  DENIED },
		{ "'egress':{'allow':[" NAME "],'deny':[{'ip':'198.51.100.8'}]}",
		  "",
		  { "a.test", PUBLIC, 443 },
		  PUBLIC + 1,
		  DENIED },
		{ ALL, "", { "a.test", PUBLIC, 8443 }, 0, BY_ADDRESS },
		{ ALL, "", { "", IPV4(10, 9, 0, 1), 22, CARRY_RAW }, 0, DENIED },
		{ ALL ",'tls_interception':'off'",
		  "",
		  { "a.test", PUBLIC, 443, CARRY_UNOPENED_TLS },
		  0,
		  BY_ADDRESS },
		{ ALL ",'tls_interception':'off'",
		  "{'tls_interception':'on'}",
		  { "a.test", PUBLIC, 443, CARRY_UNOPENED_TLS },
		  0,
		  DENIED },
		{ ALL, "{'only':[" NAME "]}", { "a.test", PUBLIC, 443 }, PUBLIC, BY_NAME },
		{ ALL, "{'only':[" NAME "]}", { "", PUBLIC, 443 }, PUBLIC, DENIED },
		{ ALL, "{'only':[]}", { "a.test", PUBLIC, 443 }, PUBLIC, DENIED },
		{ ALLOW(NAME),
		  "{'deny':[{'wildcard_domain':'*.x.test'}," NAME "]}",
		  { "a.test", PUBLIC, 443 },
		  PUBLIC,
		  DENIED },
	};
	FOREACH(row, cases) {
		struct error err;
		struct verdict verdict;
		owned(policy) policy = parse(row->own, row->profile, &err);
		assert_non_null(policy);
		bool allowed =
			policy_judge(policy, &row->to, &verdict, &err) == 0 &&
			policy_judge_address(policy, &row->to,
					     verdict.by_name ? row->resolved : row->to.address,
					     false, &verdict, &err) == 0;
		if ((!allowed ? DENIED : verdict.by_name ? BY_NAME : BY_ADDRESS) != row->outcome)
			fail_msg("wrong verdict in row %td, under %s", row - cases, row->own);
	}
}

#define RULE(destination, binding)                                                   \
	"'network_credential_rules':[{'rule_id':'r','destination':{'exact_host':'a." \
	"test'" destination "},'credential_header_bindings':[{'secret':'S'," binding "}]}]"

static void a_prefix_covers_only_plain_paths(void **state)
{
	static const struct {
		const char *path;
		bool covered;
	} cases[] = {
		{ "/v1", true },
		{ "/v1/", true },
		{ "/v1?a=../..", true },
		{ "/v1/a%20b/.git/c;d", true },
		{ "/v1/@scope%2fname", true },
		{ "/v10" },
		{ "/V1" },
		{ "/" },
		{ "/v1/.." },
		{ "/v1/./a" },
		{ "/v1/..;/a" },
		{ "/v1/;/a" },
		{ "/v1//a" },
		{ "/v1/a\\b" },
		{ "/v1/%2e%2E/a" },
		{ "/v1/a%2fb" },
		{ "/v1/@a%2f..%2f..%2fb" },
		{ "/v1/%252e" },
		{ "/v1/%c0%ae" },
		{ "/v1/%00" },
		{ "/v1/%2" },
		{ "/v1/a#/.." },
		{ "/v1%2fa" },
	};
	struct error err;
	owned(policy) policy = parse(RULE(",'path_prefix':'/v1'", "'header_name':'x'"), "", &err);
	assert_non_null(policy);
	FOREACH(row, cases)
		if (credential_rule_covers(policy->credentials.items,
					   &(struct request_line){ "a.test", 443, "GET",
								   row->path }) != row->covered)
			fail_msg("wrong answer for %s", row->path);
}

#define READ_ONLY(except) ",'read_only':{'except':[" except "]}"

/* Judges as the gateway does. Every name leads to PUBLIC. `request` is NULL for a connection. */
static bool passes(const char *own, const struct destination *to,
		   const struct request_facts *request)
{
	struct error err;
	struct verdict verdict;
	owned(policy) policy = parse(own, "", &err);
	assert_non_null(policy);
	if (policy_judge(policy, to, &verdict, &err) < 0)
		return false;
	if (policy_judge_address(policy, to, PUBLIC, false, &verdict, &err) < 0)
		return false;
	if (!request || !policy->has_narrow_selectors)
		return true;
	if (policy_judge_request(policy, to, request, &verdict, &err) < 0)
		return false;
	return policy_judge_request_at(policy, to, request, PUBLIC, false, &verdict, &err) == 0;
}

static void read_only_passes_only_reads(void **state)
{
	static const struct git_body download = { .is_download = true }, upload;
	static const struct {
		const char *method, *target;
		bool passes, is_websocket;
		const struct git_body *body;
	} cases[] = {
		{ "GET", "/a?b=c", true },
		{ "HEAD", "/a", true },
		{ "OPTIONS", "*", true },
		{ "POST", "/a" },
		{ "PUT", "/a" },
		{ "PATCH", "/a" },
		{ "DELETE", "/a" },
		{ "CONNECT", "b.test:22" },
		{ "TRACE", "/a" },
		{ "get", "/a" },
		{ "GET", "/a?_method=DELETE" },
		{ "GET", "/a", .is_websocket = true },
		{ "GET", "/r.git/info/refs?service=git-upload-pack", true },
		{ "POST", "/r.git/git-upload-pack", true },
		{ "PUT", "/r.git/git-upload-pack" },
		{ "POST", "/a?/git-upload-pack" },
		{ "POST", "/a#/git-upload-pack" },
		{ "POST", "/a/..;/git-upload-pack" },
		{ "POST", "/r.git/git-receive-pack" },
		{ "POST", "/r.git/git-receive-pack", .body = &download },
		{ "POST", "/r.git/info/lfs/objects/batch", true, .body = &download },
		{ "POST", "/r.git/info/lfs/objects/batch", .body = &upload },
		{ "POST", "/r.git/info/lfs/objects/batch" },
		{ "POST", "/r.git/info/lfs/locks" },
	};
	const struct destination to = { "a.test", PUBLIC, 443 };
	FOREACH(row, cases) {
		struct request_facts request = request_facts_of(row->method, row->target);
		request.git_body = row->body;
		request.is_websocket = row->is_websocket;
		assert_true(passes(ALL, &to, &request));
		for (const char *const *own =
			     STRINGS(ALL ",'read_only':{}", ALLOW(NAME) READ_ONLY(""));
		     *own; own++)
			if (passes(*own, &to, &request) != row->passes)
				fail_msg("wrong verdict for %s %s", row->method, row->target);
	}
}

#define UNOPENED ALL ",'tls_interception':'off'"
#define AT_22 "{'domain':'a.test','ports':[22]}"
#define POSTS_TO_V1 "{'domain':'a.test','methods':['POST'],'paths':['/v1']}"

static void read_only_has_exceptions(void **state)
{
	// clang-format off
	static const struct {
		const char *own;
		struct destination to;
		const char *posted; /* a target, or NULL for the connection alone */
		bool passes;
	} cases[] = {
		{ ALL READ_ONLY(NAME), { "a.test", PUBLIC, 443 }, "/a", true },
		{ ALL READ_ONLY(NAME), { "b.test", PUBLIC, 443 }, "/a" },
		{ ALL READ_ONLY(NAME), { "", PUBLIC, 443 }, "/a" },
		{ ALL READ_ONLY(AT_22), { "a.test", PUBLIC, 443 }, "/a" },
		{ ALL READ_ONLY("{'ip':'198.51.100.7'}"), { "b.test", PUBLIC, 443 }, "/a", true },
		{ ALL READ_ONLY(POSTS_TO_V1), { "a.test", PUBLIC, 443 }, "/v1", true },
		{ ALL READ_ONLY(POSTS_TO_V1), { "a.test", PUBLIC, 443 }, "/v2" },
		{ ALL READ_ONLY(POSTS_TO_V1), { "a.test", PUBLIC, 443 }, "/v1/../v2" },
		/* An exception allows nothing by itself, and lifts no deny rule. */
		{ ALLOW("") READ_ONLY(NAME), { "a.test", PUBLIC, 443 } },
		{ "'egress':{'default_action':'allow','deny':[" NAME "]}" READ_ONLY(NAME),
		  { "a.test", PUBLIC, 443 } },
		/* Flows that the gateway does not open. */
		{ ALL READ_ONLY(""), { "", PUBLIC, 22, CARRY_RAW } },
		{ ALLOW(AT_22) READ_ONLY(""), { "a.test", PUBLIC, 22, CARRY_RAW } },
		{ ALLOW(AT_22) READ_ONLY(NAME), { "a.test", PUBLIC, 22, CARRY_RAW }, NULL, true },
		{ ALL READ_ONLY(AT_22), { "a.test", PUBLIC, 22, CARRY_RAW }, NULL, true },
		{ ALL READ_ONLY(AT_22), { "a.test", PUBLIC, 23, CARRY_RAW } },
		{ ALL READ_ONLY(NAME), { "a.test", PUBLIC, 443, CARRY_RAW } },
		{ UNOPENED READ_ONLY(""), { "a.test", PUBLIC, 443, CARRY_UNOPENED_TLS } },
		{ ALLOW(NAME) EXEMPT(NAME) READ_ONLY(NAME),
		  { "a.test", PUBLIC, 443, CARRY_UNOPENED_TLS }, NULL, true },
		{ ALLOW(NAME) EXEMPT(NAME) READ_ONLY(""), { "a.test", PUBLIC, 443, CARRY_UNOPENED_TLS } },
		{ ALLOW(NAME) EXEMPT(NAME) READ_ONLY(POSTS_TO_V1),
		  { "a.test", PUBLIC, 443, CARRY_UNOPENED_TLS } },
	};
	// clang-format on
	FOREACH(row, cases) {
		struct request_facts post = request_facts_of("POST", row->posted ?: "/");
		if (passes(row->own, &row->to, row->posted ? &post : NULL) != row->passes)
			fail_msg("wrong verdict in row %td, under %s", row - cases, row->own);
	}
}

static void read_only_is_not_lifted_by_a_claimed_name_or_an_approval(void **state)
{
	struct error err;
	struct verdict verdict;
	const struct request_facts post = request_facts_of("POST", "/a");
	struct destination to = { "a.test", PUBLIC, 443 };
	owned(policy) open = parse(ALL READ_ONLY(NAME), "", &err);
	assert_non_null(open);
	assert_done(policy_judge_request(open, &to, &post, &verdict, &err));
	assert_true(verdict.by_name);
	assert_done(policy_judge_lookup(open, "b.test", &verdict, &err));

	owned(policy) asking = parse("'egress':{'default_action':'ask'}" READ_ONLY(""), "", &err);
	assert_non_null(asking);
	assert_true(policy_would_ask(asking, &to, NULL));
	assert_false(policy_would_ask(asking, &to, &post));
	to.is_approved = true;
	assert_fails(policy_judge_request(asking, &to, &post, &verdict, &err), ERR_FORBIDDEN,
		     "read-only");
	assert_string_equal(verdict.rule, "read_only");
}

static void mistakes_are_refused_by_name(void **state)
{
	static const char *const cases[][2] = {
		{ "'egres':{}", "egres" },
		{ "'version':'v2'", "version" },
		{ ALLOW("{'domain':'*.a.test'}"), "allow[0]" },
		{ ALLOW("{'ip':'1.2.3.0/24'}"), "no ip" },
		{ ALLOW("{'ip':'1.2.3.4','domain':'a.test'}"), "one string" },
		{ ALLOW("{'domain':'a.test','ports':[]}"), "ports" },
		{ ALLOW("{'domain':'a.test','ports':['22']}"), "port" },
		{ ALLOW("'a.test'"), "object" },
		{ "'read_only':true", "read_only" },
		{ "'read_only':{'exept':[]}", "exept" },
		{ ALL READ_ONLY("{'domain':'*.a.test'}"), "except[0]" },
		{ RULE("", "'header_name':'Host'"), "Host" },
		{ RULE("", "'header_name':'Transfer-Encoding'"), "Transfer" },
		{ RULE("", "'header_name':'x','value_template':'Bearer'"), "value_template" },
		{ RULE("", "'header_name':'x','value_template':'${secret}\\r\\nA: b'"),
		  "value_template" },
		{ RULE(",'path_prefix':'/a/../b'", "'header_name':'x'"), "path_prefix" },
		{ "'tls_interception':'off'," RULE("", "'header_name':'x'"), "tls_interception" },
	};
	FOREACH(row, cases) {
		struct error err;
		owned(policy) policy = parse((*row)[0], "", &err);
		if (policy || !strstr(err.text, (*row)[1]))
			fail_msg("%s: %s", (*row)[0], policy ? "accepted" : err.text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_have_one_form),
		cmocka_unit_test(ranges_are_exact),
		cmocka_unit_test(verdicts),
		cmocka_unit_test(a_prefix_covers_only_plain_paths),
		cmocka_unit_test(read_only_passes_only_reads),
		cmocka_unit_test(read_only_has_exceptions),
		cmocka_unit_test(read_only_is_not_lifted_by_a_claimed_name_or_an_approval),
		cmocka_unit_test(mistakes_are_refused_by_name),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
