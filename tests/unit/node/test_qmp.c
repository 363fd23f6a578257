#include "base/fiber.h"
#include "unit.h"
#include "vmm/qmp.h"

static void answer_late_and_then_rightly(void *qemu)
{
	struct error err;
	if (stream_require(qemu, NEVER, &err) < 0)
		return; /* an assertion would jump to another fiber's stack */
	json_auto_t *command = json_parse(stream_peek(qemu), &err);
	long long id = json_get_int(command, "id");
	scoped(buffer) out = { 0 };
	buffer_printf(&out, "{\"error\": {}, \"id\": %lld}\n", id + 1);
	buffer_printf(&out, "{\"return\": \"late\", \"id\": %lld}\n", id + 2);
	buffer_printf(&out, "{\"event\": \"STOP\"}\n{\"return\": \"ours\", \"id\": %lld}\n", id);
	stream_try_write(qemu, buffer_bytes(&out));
}

static void a_reply_to_another_command_is_passed_over(void **state)
{
	struct error err;
	struct stream *ends[2];
	assert_int_equal(stream_pair(ends, KIB(4), &err), 0);
	owned(stream) ours = ends[0];
	owned(stream) qemu = ends[1];
	assert_int_equal(fiber_spawn(answer_late_and_then_rightly, qemu, &err), 0);
	json_auto_t *result = NULL;
	assert_int_equal(qmp_execute(&(struct vm){ .control = ours }, "stop", NULL, &result, &err),
			 0);
	assert_string_equal(json_string_value(result), "ours");
}

static int run_all(void *unused)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		a_reply_to_another_command_is_passed_over) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
	return fiber_run(run_all, NULL);
}
