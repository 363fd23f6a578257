/* What a real server cannot be made to do; test_s3_server.c has the rest. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/task.h"
#include "http/message.h"
#include "store/bucket/blobs.h"
#include "store/bucket/s3_address.h"
#include "store/bucket/s3_xml.h"
#include "unit.h"

static struct error err;

/* The two examples in S3's API reference, "Signature Calculations for the Authorization Header",
 * that sign no other fields than we do. */
static void signatures_match_the_published_examples(void **state)
{
	static const struct s3_identity identity = { "AKIAIOSFODNN7EXAMPLE",
						     "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
						     "us-east-1" };
	static const struct {
		const char *query, *signature;
	} cases[] = {
		{ "lifecycle=",
		  "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543" },
		{ "max-keys=2&prefix=J",
		  "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7" },
	};
	FOREACH(each, cases) {
		struct s3_signed request = { "GET", "examplebucket.s3.amazonaws.com", "/",
					     each->query, digest_of(bytes_of("", 0)) };
		assert_true(timestamp_parse("2013-05-24T00:00:00Z", &request.time_ms));
		scoped(buffer) head = { 0 };
		s3_sign(&identity, &request, &head);
		assert_string_equal(strstr(buffer_text(&head), "Authorization"),
				    path_of("Authorization: AWS4-HMAC-SHA256 "
					    "Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/"
					    "aws4_request,"
					    "SignedHeaders=host;x-amz-content-sha256;x-amz-date,"
					    "Signature=%s\r\n",
					    each->signature)
					    .text);
	}
	scoped(buffer) path = { 0 };
	sigv4_encode_path("/test$file.text//a b+é~/", &path);
	assert_string_equal(buffer_text(&path), "/test%24file.text//a%20b%2B%C3%A9~/");
}

static int set_keys(void **state)
{
	unsetenv("AWS_REGION");
	unsetenv("AWS_SESSION_TOKEN");
	unsetenv("AWS_CA_BUNDLE");
	setenv("AWS_ACCESS_KEY_ID", "id", true);
	return setenv("AWS_SECRET_ACCESS_KEY", "secret", true);
}

static void a_url_says_where_the_bucket_is(void **state)
{
	static const struct {
		const char *url, *want;
	} cases[] = {
		{ "s3://abc", "https abc.s3.us-east-1.amazonaws.com 443 [] []" },
		{ "s3://abc/?region=eu-west-1", "https abc.s3.eu-west-1.amazonaws.com 443 [] []" },
		{ "s3://a.b.c/x/y", "https s3.us-east-1.amazonaws.com 443 [/a.b.c] [x/y/]" },
		{ "s3://abc?region=cn-north-1",
		  "https abc.s3.cn-north-1.amazonaws.com.cn 443 [] []" },
		{ "s3://abc/a%20b+/?endpoint=http://s3.test:9000/",
		  "http s3.test:9000 9000 [/abc] [a b+/]" },
		{ "s3://abc?region=r&endpoint=https%3A%2F%2F[::1]", "https [::1] 443 [/abc] []" },
		{ "abc" },
		{ "s3://" },
		{ "s3://id:secret@abc" },
		{ "s3://abc//x" },
		{ "s3://abc/x/../y" },
		{ "s3://abc/x%0a" },
		{ "s3://abc/%zz" },
		{ "s3://abc?region=a/b" },
		{ "s3://abc?endpoint=" },
		{ "s3://abc?endpont=http://s3.test" },
		{ "s3://abc?endpoint=s3.test" },
		{ "s3://abc?endpoint=http://s3.test/path" },
		{ "s3://abc?endpoint=http://id@s3.test" },
	};
	FOREACH(each, cases) {
		struct s3_address at;
		bool is_good = s3_address_parse(each->url, &at, &err) == 0;
		struct path found = path_of("%s %s %s [%s] [%s]", at.is_secure ? "https" : "http",
					    at.host, at.endpoint.port, at.bucket_path, at.root);
		if (is_good ? !text_equal(found.text, each->want) : each->want != NULL)
			fail_msg("%s: %s", each->url, is_good ? found.text : err.text);
	}
}

static void keys_come_only_from_the_environment(void **state)
{
	struct s3_address at;
	setenv("AWS_REGION", "eu-north-1", true);
	assert_done(s3_address_parse("s3://abc", &at, &err));
	assert_string_equal(at.identity.region, "eu-north-1");
	setenv("AWS_CA_BUNDLE", "/nonexistent", true);
	assert_fails(s3_open("s3://abc", &err) ? 0 : -1, ERR_INVALID, "/nonexistent");
	setenv("AWS_SESSION_TOKEN", "token\n", true);
	assert_fails(s3_address_parse("s3://abc", &at, &err), ERR_INVALID, "line break");
	unsetenv("AWS_SECRET_ACCESS_KEY");
	assert_fails(s3_address_parse("s3://abc", &at, &err), ERR_INVALID, "KEY is not set");
}

#define LISTING(inside) "<?xml?><ListBucketResult xmlns=\"x\">" inside "</ListBucketResult>"
#define LAST "<IsTruncated>false</IsTruncated>"
#define MORE "<IsTruncated>true</IsTruncated><NextContinuationToken>t/1=</NextContinuationToken>"
#define ENTRY_OF(key, size, time)                                                      \
	"<Contents><Key>" key "</Key><LastModified>" time "</LastModified><Size>" size \
	"</Size></Contents>"
#define ENTRY(key) ENTRY_OF(key, "7", "1970-01-01T00:00:01.500Z")

static void a_listing_is_read_whole_or_not_at_all(void **state)
{
	static const struct {
		const char *xml, *want;
	} cases[] = {
		{ LISTING(LAST), "" },
		{ LISTING(MORE), "t/1=" },
		{ LISTING(ENTRY("r/a") ENTRY("r/b") MORE), "a 7 1500,b 7 1500,t/1=" },
		{ LISTING(LAST ENTRY("r/&lt;&amp;amp;&#34;&#xe9;&#x2603;+")),
		  "<&amp;\"é☃+ 7 1500," },
		{ "" },
		{ "<html>Welcome</html>" },
		{ "<ListBucketResult>" LAST ENTRY("r/a") },
		{ LISTING(ENTRY("r/a")) },
		{ LISTING("<IsTruncated>true</IsTruncated>") },
		{ LISTING(LAST ENTRY("elsewhere")) },
		{ LISTING(LAST ENTRY("r/&#0;")) },
		{ LISTING(LAST ENTRY("r/&#x110000;")) },
		{ LISTING(LAST ENTRY("r/&unknown;")) },
		{ LISTING(LAST ENTRY("r/&amp")) },
		{ LISTING(LAST ENTRY_OF("r/a", "-1", "1970-01-01T00:00:01Z")) },
		{ LISTING(LAST ENTRY_OF("r/a", "1", "yesterday")) },
	};
	FOREACH(each, cases) {
		scoped(blob_page) page = { 0 };
		scoped(buffer) found = { 0 };
		bool is_good = s3_xml_listing(bytes_of_text(each->xml), "r/", &page);
		for (size_t i = 0; i < page.count; i++)
			buffer_printf(&found, "%s %d %d,", page.items[i].key,
				      (int)page.items[i].size, (int)page.items[i].modified_ms);
		buffer_add_text(&found, page.next ? page.next : "");
		if (is_good ? !text_equal(buffer_text(&found), each->want) : each->want != NULL)
			fail_msg("%s: %s", each->xml, is_good ? buffer_text(&found) : "refused");
	}
}

/* Answers each request with the next reply, and closes after one that is not whole. */
static struct {
	struct task task;
	struct watch *listener;
	const char *const *replies;
	size_t connections, requests;
	char token[32], signed_fields[200];
} server;

#define SILENCE "silence"
#define TRICKLE "HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\n"
#define RESET ""
#define REPLY(status, body) "HTTP/1.1 " status " X\r\n|" body
#define COMPLAINT(status, code) \
	REPLY(status, "<Error><Code>" code "</Code><Message>so\nit is</Message></Error>")

static bool answer(struct stream *stream)
{
	scoped(h1_head) head = { 0 };
	scoped(buffer) body = { 0 };
	struct error why;
	if (http_read_request(stream, &head, NEVER, &why) < 0 ||
	    http_read_all(stream, &head.body, MIB(1), &body, NEVER, &why) < 0)
		return false;
	server.requests++;
	const char *token = h1_get(&head, "x-amz-security-token"), *reply = *server.replies;
	text_copy(server.token, token ? token : "");
	text_copy(server.signed_fields, h1_get(&head, "Authorization"));
	server.replies += server.replies[1] != NULL;
	if (text_equal(reply, SILENCE))
		return true;
	const char *bar = strchr(reply, '|');
	auto_free char *text = bar ? xformat("%.*sContent-Length: %zu\r\n\r\n%s",
					     (int)(bar - reply), reply, strlen(bar + 1), bar + 1)
				   : xstrdup(reply);
	bool is_sent = stream_write(stream, bytes_of_text(text), NEVER, &why) == 0;
	for (int i = 0; i < 8 && text_equal(reply, TRICKLE) && fiber_sleep(SECONDS(2)); i++)
		stream_try_write(stream, bytes_of_text("."));
	return is_sent && bar;
}

static void serve(void *unused)
{
	while (watch_readable(server.listener, NEVER)) {
		owned(stream) stream = tcp_accept(watch_fd(server.listener), &(struct error){ 0 });
		server.connections += stream != NULL;
		while (stream && answer(stream))
			continue;
	}
}

static struct blobs *open_against(const char *const *replies)
{
	struct endpoint endpoint = { "127.0.0.1", "0" };
	server.listener = watch_new(tcp_listen(&endpoint, &err), &err);
	server.replies = replies;
	server.connections = server.requests = 0;
	assert_non_null(server.listener);
	assert_done(task_start(&server.task, serve, NULL, &err));
	return s3_open(path_of("s3://abc?endpoint=http://127.0.0.1:%s", endpoint.port).text, &err);
}

static int stop_server(void **state)
{
	task_clear(&server.task);
	watch_free(take(server.listener));
	return 0;
}

static void what_may_pass_is_tried_again(void **state)
{
	const struct {
		const char *const *replies;
		size_t requests;
		enum error_kind kind;
		const char *words; /* NULL for success */
	} cases[] = {
		{ STRINGS(COMPLAINT("503", "SlowDown"), RESET, REPLY("200", "data")), 3 },
		{ STRINGS("HTTP/1.1 200 X\r\nContent-Length: 4\r\n\r\nda", REPLY("200", "data")),
		  2 },
		{ STRINGS(COMPLAINT("400", "RequestTimeout"), REPLY("200", "data")), 2 },
		{ STRINGS("HTTP/1.1 100 X\r\n\r\n" REPLY("200", "data")), 1 },
		{ STRINGS(COMPLAINT("500", "InternalError")), 5, ERR_UNAVAILABLE,
		  "S3: GET key: 500 InternalError: so?it is" },
		{ STRINGS(COMPLAINT("403", "AccessDenied")), 1, ERR_UNAVAILABLE, "AccessDenied" },
		{ STRINGS("HTTP/1.1 307 X\r\nLocation: /other\r\n|"), 1, ERR_UNAVAILABLE, "307" },
		{ STRINGS(COMPLAINT("404", "NoSuchKey")), 1, ERR_NOT_FOUND, "NoSuchKey" },
		{ STRINGS(REPLY("404", "a proxy's page")), 1, ERR_UNAVAILABLE, "404" },
		{ STRINGS(REPLY("200", "data!")), 1, ERR_TOO_LARGE, "over 4 bytes" },
	};
	FOREACH(each, cases) {
		owned(blobs) blobs = open_against(each->replies);
		scoped(buffer) got = { 0 };
		int result = blobs_get(blobs, "key", 4, &got, &err);
		if (each->words)
			assert_fails(result, each->kind, each->words);
		assert_string_equal(buffer_text(&got), each->words ? "" : "data");
		assert_int_equal(server.requests, each->requests);
		stop_server(NULL);
	}
}

static void a_slow_transfer_that_breaks_off_is_tried_again(void **state)
{
	const char *const *replies = STRINGS(TRICKLE, REPLY("200", "data"));
	owned(blobs) blobs = open_against(replies);
	scoped(buffer) got = { 0 };
	assert_done(blobs_get(blobs, "key", 9, &got, &err));
	assert_string_equal(buffer_text(&got), "data");
}

static void one_connection_carries_requests_with_the_token(void **state)
{
	setenv("AWS_SESSION_TOKEN", "a/token=", true);
	const char *const *replies = STRINGS(REPLY("200", ""));
	owned(blobs) blobs = open_against(replies);
	for (int i = 0; i < 3; i++)
		assert_done(blobs_put(blobs, "key", bytes_of_text("data"), &err));
	assert_int_equal(server.connections, 1);
	assert_string_equal(server.token, "a/token=");
	assert_non_null(strstr(server.signed_fields, ";x-amz-security-token,"));
}

static void a_listing_has_the_servers_time_and_must_advance(void **state)
{
	const char *const *replies =
		STRINGS("HTTP/1.1 200 X\r\nDate: Thu, 01 Jan 1970 00:01:00 GMT\r\n|" LISTING(MORE));
	owned(blobs) blobs = open_against(replies);
	scoped(blob_page) page = { 0 };
	assert_done(blobs_list(blobs, "", &page, &err));
	assert_int_equal(page.listed_ms, MINUTES(1));
	assert_fails(blobs_list(blobs, "", &page, &err), ERR_UNAVAILABLE, "malformed");
}

static void a_server_that_is_silent_or_gone_is_unavailable(void **state)
{
	const char *const *replies = STRINGS(SILENCE);
	owned(blobs) blobs = open_against(replies);
	assert_fails(blobs_exists(blobs, "key", &err), ERR_UNAVAILABLE, "timed out");
	stop_server(NULL);
	assert_fails(blobs_exists(blobs, "key", &err), ERR_UNAVAILABLE, "refused");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_keys, stop_server)

static int run_all(void *unused)
{
	const struct CMUnitTest tests[] = {
		TEST(signatures_match_the_published_examples),
		TEST(a_url_says_where_the_bucket_is),
		TEST(keys_come_only_from_the_environment),
		TEST(a_listing_is_read_whole_or_not_at_all),
		TEST(what_may_pass_is_tried_again),
		TEST(a_slow_transfer_that_breaks_off_is_tried_again),
		TEST(one_connection_carries_requests_with_the_token),
		TEST(a_listing_has_the_servers_time_and_must_advance),
		TEST(a_server_that_is_silent_or_gone_is_unavailable),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
	return fiber_run(run_all, NULL);
}
