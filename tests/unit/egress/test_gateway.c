#include <sys/mman.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "gateway/dns_bindings.h"
#include "gateway/redaction/mask.h"
#include "gateway/sniff.h"
#include "unit.h"

static bool has_name(const struct policy *policy, uint32_t address, int64_t now)
{
	struct destination to = { .address = address, .port = 22, .carriage = CARRY_RAW };
	dns_bindings_fill_name(policy, &to, now);
	return to.name[0];
}

static void g06_dns_bindings_expire_and_are_bounded(void **state)
{
	struct error err;
	json_auto_t *source = json_pack("{s{}}", "policy");
	owned(policy) policy = policy_parse(source, &err);
	assert_int_equal(dns_bindings_open(memfd_create("bindings", MFD_CLOEXEC), &err), 0);

	static const struct {
		uint32_t ttl;
		int64_t life;
	} cases[] = { { 0, SECONDS(60) }, { 100, SECONDS(100) }, { UINT32_MAX, SECONDS(300) } };
	FOREACH(row, cases) {
		dns_bindings_add("a.test", 1, row->ttl, 1);
		assert_true(has_name(policy, 1, row->life));
		assert_false(has_name(policy, 1, row->life + 1));
		assert_false(has_name(policy, 2, 1));
	}
	for (uint32_t address = 2; address <= DNS_BINDINGS_MAX + 1; address++)
		dns_bindings_add("a.test", address, 300, address);
	assert_false(has_name(policy, 1, 1));
	assert_true(has_name(policy, 2, 1));

	dns_bindings_freeze(true, 1);
	dns_bindings_freeze(false, MINUTES(60));
	dns_bindings_freeze(false, MINUTES(90)); /* a later policy prolongs nothing */
	assert_true(has_name(policy, 2, MINUTES(61) - 1));
	assert_false(has_name(policy, 2, MINUTES(61)));
}

static void masking_is_the_same_wherever_the_input_is_cut(void **state)
{
	static const char text[] = "abab-ababc-abcd-cdxy-abcdxy-aba",
			  masked[] = "abab-*****-****-****-******-aba";
	mask_remember("a.test", "ababc");
	mask_remember("a.test", "abcd");
	mask_remember("a.test", "cdxy");

	for (size_t first = 0; first < sizeof(text); first++) {
		for (size_t second = first; second < sizeof(text); second++) {
			scoped(mask) mask = { 0 };
			scoped(buffer) out = { 0 };
			buffer_add(&out,
				   mask_feed(&mask, bytes_of(text, first), MASK_MORE_FOLLOWS));
			buffer_add(&out, mask_feed(&mask, bytes_of(text + first, second - first),
						   MASK_MORE_FOLLOWS));
			buffer_add(&out, mask_feed(&mask, bytes_of_text(text + second), MASK_END));
			if (!text_equal(buffer_text(&out), masked))
				fail_msg("cut at %zu and %zu: %s", first, second,
					 buffer_text(&out));
		}
	}
}

static void a_secret_is_masked_in_json_and_in_a_url(void **state)
{
	mask_remember("a.test", "k/e\"y+\\1");
	static const char *const echoes[] = { "k/e\\\"y+\\\\1", "k\\/e\\\"y+\\\\1",
					      "k%2Fe%22y%2B%5C1" };
	FOREACH(echo, echoes) {
		scoped(mask) mask = { 0 };
		struct bytes out = mask_feed(&mask, bytes_of_text(*echo), MASK_END);
		assert_true(bytes_equal(out, bytes_of("********************", strlen(*echo))));
	}
}

static size_t passed_at_once(const char *text)
{
	scoped(mask) mask = { 0 };
	return mask_feed(&mask, bytes_of_text(text), MASK_MORE_FOLLOWS).len;
}

static void what_is_held_back_says_nothing_of_the_secret(void **state)
{
	static const char *const secrets[] = { "sk-0123456789", "sk-02 {with} \xc3\xa4 and more" };
	static const struct {
		const char *text;
		size_t passed;
	} cases[] = { { "line\na sk-01", 5 }, { "line\na sk-02", 5 },   { "line\na sk-03", 5 },
		      { "line\n{\"a\"}", 5 }, { "data: sk-0\n\n", 12 }, { "10%\r", 4 } };
	auto_free char *long_line = xformat("%1000s", "sk-0");
	FOREACH(secret, secrets) {
		mask_remember("a.test", *secret);
		FOREACH(row, cases)
			assert_int_equal(passed_at_once(row->text), row->passed);
		assert_int_equal(passed_at_once(long_line), 1000 - 256);
	}
}

static void a_long_line_is_masked_wherever_it_is_cut(void **state)
{
	auto_free char *secret = xformat("<%0298d>", 7);
	auto_free char *text = xformat("%600s%s%600s", "", secret, "");
	auto_free char *masked = xstrdup(text);
	memset(masked + 600, '*', strlen(secret));
	mask_remember("a.test", secret);
	for (size_t cut = 0; text[cut]; cut++) {
		scoped(mask) mask = { 0 };
		scoped(buffer) out = { 0 };
		buffer_add(&out, mask_feed(&mask, bytes_of(text, cut), MASK_MORE_FOLLOWS));
		buffer_add(&out, mask_feed(&mask, bytes_of_text(text + cut), MASK_END));
		if (!text_equal(buffer_text(&out), masked))
			fail_msg("cut at %zu: %s", cut, buffer_text(&out));
	}
}

static void credential_headers_are_known_by_their_names(void **state)
{
	static const char *const credentials[] = {
		"Authorization",
		"cookie",
		"X-API-Key",
		"apikey",
		"x_goog_api_key",
		"PRIVATE-TOKEN",
		"X-Auth",
		"Ocp-Apim-Subscription-Key",
		"CF-Access-Client-Secret",
	};
	static const char *const others[] = { "Accept",   "User-Agent",        "X-Author",
					      "Keywords", "anthropic-version", "X-Test-Token" };
	FOREACH(name, credentials)
		if (!header_is_credential(*name))
			fail_msg("%s is a credential", *name);
	FOREACH(name, others)
		if (header_is_credential(*name))
			fail_msg("%s is no credential", *name);
}

static void the_parts_of_a_credential_header_are_masked(void **state)
{
	static const struct {
		const char *name, *value, *reply, *shown;
	} cases[] = {
		{ "Authorization", " Bearer tok-12345 ", "Bearer tok-12345, tok-12345, Bearer",
		  "****************, *********, Bearer" },
		{ "Cookie", "theme=dark; sid=\"0a1b2c3d4e\"", "dark 0a1b2c3d4e",
		  "dark **********" },
		{ "Authorization", "Basic c29tZWJvZHk6cGFzc3dvcmQ5", "somebody password9",
		  "somebody *********" },
		{ "Authorization", "Basic a2V5LWFzLXVzZXI6", "key-as-user", "***********" },
		{ "X-Use-Auth", "true", "true", "true" },
	};
	FOREACH(row, cases) {
		scoped(mask) mask = { 0 };
		scoped(buffer) shown = { 0 };
		mask_remember_header("a.test", row->name, row->value);
		buffer_add(&shown, mask_feed(&mask, bytes_of_text(row->reply), MASK_END));
		assert_string_equal(buffer_text(&shown), row->shown);
	}
}

static void base64_is_masked_at_every_alignment(void **state)
{
	static const char *const cases[][2] = {
		{ "OnNlY3JldC12YWx1ZQ==", "On***************Q==" },
		{ "YTpzZWNyZXQtdmFsdWU=", "YTp***************U=" },
		{ "YWI6c2VjcmV0LXZhbHVl", "YWI6****************" },
	};
	mask_remember_base64("secret-value");
	FOREACH(row, cases) {
		scoped(mask) mask = { 0 };
		assert_true(bytes_equal(mask_feed(&mask, bytes_of_text((*row)[0]), MASK_END),
					bytes_of_text((*row)[1])));
	}
}

static void what_a_lax_server_takes_for_http_is_http(void **state)
{
	static const struct {
		struct bytes start;
		enum protocol protocol;
	} cases[] = {
		{ LITERAL(""), PROTOCOL_UNDECIDED },
		{ LITERAL("GET "), PROTOCOL_UNDECIDED },
		{ LITERAL("GET /"), PROTOCOL_HTTP1 },
		{ LITERAL("GET / HTTP/1.1\r\n"), PROTOCOL_HTTP1 },
		{ LITERAL("\r\n\r\nget\t/\thttp/1.1\n"), PROTOCOL_HTTP1 },
		{ LITERAL("PRI * HTTP/2.0\r\n"), PROTOCOL_HTTP2 },
		{ LITERAL("\x16"), PROTOCOL_TLS },
		{ LITERAL("SSH-2.0-OpenSSH_9.2 Debian\r\n"), PROTOCOL_OTHER },
		{ LITERAL("GET key\r\n"), PROTOCOL_OTHER },
		{ LITERAL("\0\0\0\x08"), PROTOCOL_OTHER },
	};
	FOREACH(row, cases)
		if (sniff_protocol(row->start) != row->protocol)
			fail_msg("wrong protocol for '%s'", row->start.at);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(g06_dns_bindings_expire_and_are_bounded),
		cmocka_unit_test(masking_is_the_same_wherever_the_input_is_cut),
		cmocka_unit_test(a_secret_is_masked_in_json_and_in_a_url),
		cmocka_unit_test(what_is_held_back_says_nothing_of_the_secret),
		cmocka_unit_test(a_long_line_is_masked_wherever_it_is_cut),
		cmocka_unit_test(credential_headers_are_known_by_their_names),
		cmocka_unit_test(the_parts_of_a_credential_header_are_masked),
		cmocka_unit_test(base64_is_masked_at_every_alignment),
		cmocka_unit_test(what_a_lax_server_takes_for_http_is_http),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
