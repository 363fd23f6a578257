/* Tests webhooks' signatures against values that Python's hmac has computed. */
#include "base/encoding.h"
#include "base/text.h"
#include "control/webhooks/signature.h"
#include "unit.h"

/* Its key holds NULs, and its text a slash and padding. */
#define AWKWARD_SECRET "whsec_APv/AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxw="

static void signatures_are_standard(void **state)
{
	static const struct {
		const char *secret, *id;
		int64_t time;
		const char *body, *fields;
	} cases[] = {
		{ "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek",
		  1614265330, "{\"test\": 2432232314}",
		  "webhook-id: msg_p5jXN8AQM9LWM0D4loKWxJek\r\nwebhook-timestamp: 1614265330\r\n"
		  "webhook-signature: v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=\r\n" },
		{ AWKWARD_SECRET, "evt_1", 0, "",
		  "webhook-id: evt_1\r\nwebhook-timestamp: 0\r\n"
		  "webhook-signature: v1,1JXKBJVZdEwSrIie60IfEfCyvkYPk2Ui7BmzVzS9/R4=\r\n" },
		{ AWKWARD_SECRET, "evt_1", 5000000000, "caf\xc3\xa9 %s.\n",
		  "webhook-id: evt_1\r\nwebhook-timestamp: 5000000000\r\n"
		  "webhook-signature: v1,+A7vK8wu0Xtp3RpKywbN+G15Z64QSFMEl4v3C+qd/UM=\r\n" },
	};
	FOREACH(row, cases) {
		scoped(buffer) fields = { 0 };
		webhook_sign(row->secret, row->id, row->time, row->body, &fields);
		assert_string_equal(buffer_text(&fields), row->fields);
	}
}

static void a_new_secret_holds_a_whole_key(void **state)
{
	struct secret secret = webhook_secret_new(), other = webhook_secret_new();
	assert_string_not_equal(secret.text, other.text);
	const char *encoded = text_after(secret.text, "whsec_");
	assert_true(text_made_of(encoded, LETTERS DIGITS "+/=", 44, 44));
	scoped(buffer) key = { 0 };
	base64_decode(bytes_of_text(encoded), &key);
	assert_int_equal(key.len, 32);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(signatures_are_standard),
		cmocka_unit_test(a_new_secret_holds_a_whole_key),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
