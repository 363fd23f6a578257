/* The small parsers and encoders. */
#include <sys/wait.h>
#include <unistd.h>

#include "api/ingress/names.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/encoding.h"
#include "base/glob.h"
#include "base/id.h"
#include "control/templates/templates.h"
#include "http/range.h"
#include "net/socket.h"
#include "unit.h"
#include "vmm/cpu.h"

static void durations(void **state)
{
	static const struct {
		const char *text;
		int64_t ms; /* 0 if refused */
	} cases[] = {
		{ "30s", 30000 },
		{ "1.5m", 90000 },
		{ "2h", 7200000 },
		{ "999999999d", 86399999913600000 },
		{ "0.000000001s", 1 },
		{ "0.0000000001s" },
		{ "0s" },
		{ "1" },
		{ "s" },
		{ "" },
		{ "-1s" },
		{ "1.s" },
		{ ".5s" },
		{ "1ms" },
		{ "1e3s" },
		{ " 1s" },
		{ "1000000000s" },
		{ "999999999.9999999999999d" },
	};
	FOREACH(row, cases) {
		int64_t ms;
		if ((duration_parse(row->text, &ms) ? ms : 0) != row->ms)
			fail_msg("wrong value for '%s'", row->text);
	}
}

static void template_references(void **state)
{
	static const char *const cases[][3] = {
		{ "seed", "latest", "" },
		{ "a.b:V_1.0-x", "V_1.0-x", "" },
		{ "a@sha256:0123456789ab", "", "0123456789ab" },
		{ "" },
		{ ".." },
		{ "a:" },
		{ "a:-x" },
		{ "a/b" },
		{ "a@sha256:0123" },
		{ "a@sha256:0123456789A%" },
	};
	FOREACH(row, cases) {
		struct template_ref ref;
		struct error err;
		bool parsed = template_ref_parse((*row)[0], &ref, &err) == 0;
		if (parsed ? !text_equal(ref.tag, (*row)[1]) ||
				     !text_equal(ref.hex_prefix, (*row)[2])
			   : (*row)[1] != NULL)
			fail_msg("wrong reading of '%s'", (*row)[0]);
	}
}

static void endpoints(void **state)
{
	static const struct {
		const char *text;
		enum { BAD, LOCAL, REMOTE } want;
	} cases[] = {
		{ "127.0.0.1:1", LOCAL },
		{ "127.9.9.9:0", LOCAL },
		{ "[::1]:80", LOCAL },
		{ "localhost:80", LOCAL },
		{ "0.0.0.0:80", REMOTE },
		{ "[::]:80", REMOTE },
		{ "127.0.0.1.example.test:80", REMOTE },
		{ "a:65536" },
		{ ":80" },
		{ "a" },
		{ "[::1" },
		{ "[::1]80" },
		{ "localhost:80@example.test" },
	};
	FOREACH(row, cases) {
		struct endpoint endpoint;
		struct error err;
		if ((endpoint_parse(row->text, NULL, &endpoint, &err) < 0 ? BAD
		     : endpoint_is_loopback(&endpoint)                    ? LOCAL
									  : REMOTE) != row->want)
			fail_msg("wrong verdict for %s", row->text);
	}
}

static void text_is_made_safe_to_print(void **state)
{
	static const char *const cases[][2] = {
		{ "caf\xc3\xa9 \xf0\x9f\x99\x82", "caf\xc3\xa9 \xf0\x9f\x99\x82" },
		{ "a\nb\x1b[0m\x7f", "a?b?[0m?" },
		{ "\xc2\x9b", "??" },
		{ "cut \xe2\x82", "cut ??" },
		{ "\xc0\xaf", "??" },
		{ "\xed\xa0\x80", "???" },
		{ "\xf4\x90\x80\x80", "????" },
	};
	FOREACH(row, cases) {
		char text[32];
		text_copy(text, (*row)[0]);
		text_make_printable(text);
		assert_string_equal(text, (*row)[1]);
	}
}

static void base64_both_ways(void **state)
{
	static const char *const cases[][2] = {
		{ "", "" }, { "f", "Zg==" }, { "fo", "Zm8=" }, { "foo", "Zm9v" }
	};
	FOREACH(row, cases) {
		scoped(buffer) encoded = { 0 }, decoded = { 0 };
		base64_encode(bytes_of_text((*row)[0]), &encoded);
		assert_string_equal(buffer_text(&encoded), (*row)[1]);
		assert_true(base64_decode(buffer_bytes(&encoded), &decoded));
		assert_true(bytes_equal(buffer_bytes(&decoded), bytes_of_text((*row)[0])));
	}
	scoped(buffer) out = { 0 };
	assert_false(base64_decode(bytes_of_text("Zg="), &out));
	assert_false(base64_decode(bytes_of_text("Z!=="), &out));
	assert_false(base64_decode(bytes_of_text("Zg==Zg=="), &out));
	assert_false(base64_decode(bytes_of_text("===="), &out));
	assert_false(base64_decode(bytes_of_text("Zm9vZ!=="), &out));
	assert_string_equal(buffer_text(&out), "");
}

static void ids_sort_in_the_order_of_their_making(void **state)
{
	struct id last = { 0 };
	for (int i = 0; i < 20000; i++) {
		struct id id = id_new("x_");
		assert_true(id_valid(id.text, "x_") && id.text[2 + 14] == '7' &&
			    strcmp(last.text, id.text) < 0);
		last = id;
	}
	assert_false(id_valid(last.text, "y_"));
}

static void a_buffer_never_grants_room_that_wraps_around(void **state)
{
	pid_t child = fork();
	if (child == 0) {
		volatile size_t most = SIZE_MAX;
		buffer_room(&(struct buffer){ 0 }, most);
		_exit(0);
	}
	int status;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static void cpu_identities(void **state)
{
	static const struct {
		const char *saved, *here;
		bool fits;
	} cases[] = {
		{ "Vendor-6-1-aaaa+bb", "Vendor-6-1-aaaa+bb", true },
		{ "Vendor-6-1-aaaa", "Vendor-6-1-aaaa+bb", true },
		{ "qemu kvm Vendor-6-1-aaaa", "qemu kvm Vendor-6-1-aaaa+bb", true },
		{ "Vendor-6-1-aaaa+bb", "Vendor-6-1-aaaa+cc" },
		{ "Vendor-6-1-aaaa+bb", "Vendor-6-1-aaaa" },
		{ "Vendor-6-1-cccc", "Vendor-6-1-aaaa+bb" },
		{ "Vendor-6-1", "Vendor-6-1-aaaa+bb" },
		{ "", "Vendor-6-1-aaaa+bb" },
	};
	FOREACH(row, cases)
		if (cpu_identity_fits(row->saved, row->here) != row->fits)
			fail_msg("wrong verdict for %s on %s", row->saved, row->here);
}

static void vmm_versions(void **state)
{
	static const struct {
		const struct vmm_driver *driver;
		const char *output;
		bool supported;
	} cases[] = {
		{ &qemu_driver, "QEMU emulator version 10.0.2 (Debian 1:10.0.2)\n", true },
		{ &qemu_driver, "QEMU emulator version 8.2.0\n", true },
		{ &qemu_driver, "QEMU emulator version 8.1.5\n", false },
		{ &qemu_driver, "", false },
		{ &firecracker_driver, "Firecracker v1.16.1\n\n", true },
		{ &firecracker_driver, "Firecracker v1.15.1\n", false },
		{ &firecracker_driver, "Firecracker v1.16.0\n", false },
		{ &firecracker_driver, "Firecracker v1.16.2\n", true },
		{ &firecracker_driver, "Firecracker v1.17.0-dev\n", true },
		{ &firecracker_driver, "Firecracker v1.18.0\n", true },
		{ &firecracker_driver, "Firecracker v1.160.0\n", true },
		{ &firecracker_driver, "Firecracker v2.0.0\n", false },
	};
	FOREACH(row, cases) {
		char version[32];
		if (row->driver->read_version(row->output, version, sizeof(version)) !=
		    row->supported)
			fail_msg("wrong verdict for %s", row->output);
	}
}

static void globs(void **state)
{
	static const struct {
		const char *pattern, *path;
		bool matches, covers;
	} cases[] = {
		{ "*.c", "a.c", true, true },
		{ "*.c", "src/a.c" },
		{ "**/*.c", "a.c", true, true },
		{ "**/*.c", "src/x/a.c", true, true },
		{ "src", "src/a.c", false, true },
		{ "src", "src2/a.c" },
		{ "src/**", "src" },
		{ "src/**", "src/x/a.c", true, true },
		{ "a/**/b/**/c", "a/b/x/b/c", true, true },
		{ "**/[ab]?", "x/bc/d", false, true },
	};
	FOREACH(row, cases)
		if (glob_matches(row->pattern, row->path) != row->matches ||
		    glob_covers(row->pattern, row->path) != row->covers)
			fail_msg("wrong verdict of '%s' on '%s'", row->pattern, row->path);
}

static void ranges_of_ten_bytes(void **state)
{
	static const struct {
		const char *field;
		enum range_verdict verdict;
		uint64_t offset, length;
	} cases[] = {
		{ "bytes=2-4", RANGE_PART, 2, 3 },
		{ "bytes=9-", RANGE_PART, 9, 1 },
		{ "bytes=-3", RANGE_PART, 7, 3 },
		{ "bytes=-30", RANGE_PART, 0, 10 },
		{ "bytes=0-18446744073709551615", RANGE_PART, 0, 10 },
		{ "bytes=10-", RANGE_UNSATISFIABLE, 0, 10 },
		{ "bytes=-0", RANGE_UNSATISFIABLE, 0, 10 },
		{ "bytes=4-2", RANGE_WHOLE, 0, 10 },
		{ "bytes=0-1,3-4", RANGE_WHOLE, 0, 10 },
		{ "bytes=-", RANGE_WHOLE, 0, 10 },
		{ "lines=1-2", RANGE_WHOLE, 0, 10 },
	};
	FOREACH(row, cases) {
		struct byte_range range;
		if (byte_range_parse(row->field, 10, &range) != row->verdict ||
		    range.offset != row->offset || range.length != row->length)
			fail_msg("wrong range for '%s'", row->field);
	}
}

#define UUID "0b8e6c1e-52f1-4c3a-9d7e-1234567890ab"

static void port_names(void **state)
{
	static const struct {
		const char *authority;
		uint16_t port; /* 0 if it names none */
	} cases[] = {
		{ "80-sbx-" UUID ".a.test", 80 },
		{ "65535-SBX_" UUID ".A.test.:8080", 65535 },
		{ "1-0b8e6c1e52f14c3a9d7e1234567890ab.a.test", 1 },
		{ "0-" UUID ".a.test" },
		{ "65536-" UUID ".a.test" },
		{ "80-" UUID ".a.test.other" },
		{ "80-" UUID ".b.a.test" },
		{ "80-" UUID },
		{ "80-.a.test" },
		{ "a.test" },
	};
	FOREACH(row, cases) {
		struct grant grant;
		if ((port_name_parse(row->authority, "a.test", &grant) ? grant.port : 0) !=
			    row->port ||
		    (row->port && strcmp(grant.sandbox_id, "sbx_" UUID) != 0))
			fail_msg("wrong port for '%s'", row->authority);
	}
}

static void timestamps(void **state)
{
	static const struct {
		const char *text;
		int64_t ms; /* 0 if refused */
	} cases[] = {
		{ "1970-01-02T00:00:00Z", 86400000 },
		{ "1970-01-02T01:00:00.25+01:00", 86400250 },
		{ "1970-01-02T00:00:00" },
		{ "1970-13-02T00:00:00Z" },
		{ "1970-01-02T00:00:00Zx" },
		{ "" },
	};
	FOREACH(row, cases) {
		int64_t ms;
		if ((timestamp_parse(row->text, &ms) ? ms : 0) != row->ms)
			fail_msg("wrong value for '%s'", row->text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations),
		cmocka_unit_test(globs),
		cmocka_unit_test(ranges_of_ten_bytes),
		cmocka_unit_test(port_names),
		cmocka_unit_test(timestamps),
		cmocka_unit_test(template_references),
		cmocka_unit_test(endpoints),
		cmocka_unit_test(text_is_made_safe_to_print),
		cmocka_unit_test(base64_both_ways),
		cmocka_unit_test(ids_sort_in_the_order_of_their_making),
		cmocka_unit_test(a_buffer_never_grants_room_that_wraps_around),
		cmocka_unit_test(cpu_identities),
		cmocka_unit_test(vmm_versions),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
