/* Tables of fields: what they refuse, what they read, and the JSON Schema that they yield. */
#include "schema/json_schema.h"
#include "schema/tables.h"
#include "unit.h"

struct order {
	const char *name, *colour;
	char code[8];
	int64_t count, wait_ms;
	bool is_urgent;
	struct strings tags;
	struct box {
		int64_t width;
	} box;
};

// clang-format off
static const struct schema box_schema = { TYPE_STRICT_OBJECT, "Box", "A box.", FIELDS(
	{ "width", RANGE(1, 9, .blame = "box.width"), "Its width.", NEEDED, INTO(box, width) },
) };

static const struct schema order_schema = { TYPE_OBJECT, FIELDS(
	{ "name", STRING, "A name.", REQUIRED, INTO(order, name) },
	{ "colour", CHOICE("red", "blue"), "A colour.", .preset = "red", INTO(order, colour) },
	{ "code", LENGTH(1, 7, .charset = "a-c_-"), "A code.", INTO(order, code) },
	{ "count", RANGE(1, 3), "A count.", .preset = "2", INTO(order, count) },
	{ "wait", DURATION, "A time.", .preset = "1m", INTO(order, wait_ms) },
	{ "urgent", BOOLEAN, "A switch.", INTO(order, is_urgent) },
	{ "tags", ARRAY_OF(LENGTH(1, 2), LIMITS(0, 2)), "Tags.", INTO(order, tags) },
	{ "box", &box_schema, "A box.", INTO(order, box) },
	{ "side", LIMITED_TO("left"), "A side." },
	{ "notes", SCHEMA(TYPE_MAP, .items = LENGTH(0, 3), .key_bytes = 2, .total_bytes = 6), "Notes." },
	{ "later", &box_schema, "Another box.", CHECK_TYPE_ONLY },
	{ "gift", SCHEMA(TYPE_ANY), "A gift.", UNSUPPORTED },
) };
// clang-format on

static json_t *order_with(const char *members)
{
	json_t *order = json_loads(members, 0, NULL);
	assert_non_null(order);
	json_object_update_missing_new(order, json_pack("{ss}", "name", "n"));
	return order;
}

static void faults_have_their_kind_and_field(void **state)
{
	static const struct {
		const char *members, *message, *field; /* a wrong shape names no field */
	} cases[] = {
		{ "{\"name\": null}", "name is required" },
		{ "{\"count\": 1.0}", "count must be an integer" },
		{ "{\"colour\": \"green\"}", "colour must be red or blue" },
		{ "{\"tags\": [\"a\", null]}", "tags[1] must be a string" },
		{ "{\"box\": {\"depth\": 1}}", "box: unknown field 'depth'" },
		{ "{\"later\": 1}", "later must be an object" },
		{ "{\"count\": 4, \"urgent\": 1}", "urgent must be true or false" },
		{ "{\"count\": 4}", "count must be from 1 to 3", "count" },
		{ "{\"code\": \"ad\"}", "code may hold only the characters a-c_-", "code" },
		{ "{\"tags\": [\"abc\"]}", "tags must have 1 to 2 bytes", "tags" },
		{ "{\"tags\": [\"a\", \"b\", \"c\"]}", "tags may have 2 items", "tags" },
		{ "{\"box\": {}}", "box.width is required", "box.width" },
		{ "{\"side\": \"right\"}", "side must be left", "side" },
		{ "{\"notes\": {\"\": \"a\"}}", "notes must have keys of 1 to 2 bytes", "notes" },
		{ "{\"notes\": {\"a\": \"long\"}}", "notes.a must have 0 to 3 bytes", "notes" },
		{ "{\"notes\": {\"a\": \"123\", \"b\": \"12\"}}", "notes may hold 6 bytes in all",
		  "notes" },
		{ "{\"gift\": [1]}", "this server does not support gift", "gift" },
	};
	FOREACH(each, cases) {
		json_auto_t *order = order_with(each->members);
		struct error err;
		if (schema_check(&order_schema, NULL, order, &err) == 0)
			fail_msg("%s passes", each->members);
		assert_string_equal(err.text, each->message);
		assert_int_equal(err.kind, each->field ? ERR_INVALID : ERR_WRONG_SHAPE);
		assert_int_equal(err.detail_count, each->field != NULL);
		if (each->field)
			assert_string_equal(err.details[0].value, each->field);
	}
}

static void fields_and_defaults_are_stored(void **state)
{
	json_auto_t *json = order_with(
		"{\"code\": \"a-c\", \"count\": null, \"urgent\": true, \"tags\": [\"x\"], "
		"\"box\": {\"width\": 9}, \"later\": {\"depth\": 1}, \"gift\": [], \"other\": 1}");
	struct order order = { 0 };
	struct error err;
	assert_int_equal(schema_read(&order_schema, json, &order, &err), 0);
	assert_string_equal(order.name, "n");
	assert_string_equal(order.colour, "red");
	assert_string_equal(order.code, "a-c");
	assert_int_equal(order.count, 2);
	assert_int_equal(order.wait_ms, 60000);
	assert_true(order.is_urgent);
	assert_true(strings_contain(&order.tags, "x"));
	assert_int_equal(order.box.width, 9);
	strings_clear(&order.tags);

	assert_int_equal(schema_read(&order_schema, json, &order.box, &err), -1);
	assert_int_equal(err.kind, ERR_INTERNAL);
}

static void a_schema_that_a_reply_uses_stays_open(void **state)
{
	json_auto_t *components = json_object();
	struct schema_writer request = { components }, reply = { components, .is_in_reply = true };
	json_decref(json_schema_of(&request, &order_schema));
	assert_true(json_is_false(
		json_object_get(json_object_get(components, "Box"), "additionalProperties")));
	json_decref(json_schema_of(&reply, &box_schema));
	json_decref(json_schema_of(&request, &order_schema));
	assert_null(json_object_get(json_object_get(components, "Box"), "additionalProperties"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(faults_have_their_kind_and_field),
		cmocka_unit_test(fields_and_defaults_are_stored),
		cmocka_unit_test(a_schema_that_a_reply_uses_stays_open),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
