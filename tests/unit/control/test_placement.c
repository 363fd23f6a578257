#include "cluster/placement.h"
#include "unit.h"

#define IMAGE "aaaaaaaaaaaabbbb"

struct sketch {
	const char *id, *platform;
	int free_mib, free_places, spares;
	bool has_image, is_lost, is_draining;
	unsigned most_vcpus, most_disk_mib;
};

static const struct spare_order order = { { IMAGE }, .size = { 6, 512, 1024 } };

static struct member member_of(const struct sketch *sketch)
{
	struct member node = { .is_lost = sketch->is_lost, .is_draining = sketch->is_draining };
	text_copy(node.id, sketch->id);
	node.report = json_pack("{sb ss ss si si si si s{sb} s{s{si}}}", "ready", true, "vmm",
				"qemu", "platform", sketch->platform ? sketch->platform : "usual",
				"memory_mib", 10000, "promised_mib", 10000 - sketch->free_mib,
				"max_sandboxes", sketch->free_places, "running", 0, "images",
				sketch->has_image ? image_key_of(IMAGE).text : "other", true,
				"spares", spare_key_of(&order).text, "ready", sketch->spares);
	struct ceilings ceilings = { .vcpu.most = sketch->most_vcpus,
				     .disk_mib.most = sketch->most_disk_mib };
	json_object_set_new(node.report, "ceilings", ceilings_to_json(&ceilings));
	return node;
}

/* The shortlists of that many creates, each as its nodes' ids. */
static struct buffer rank(const struct sketch sketches[static 4], struct need need, int creates)
{
	struct member nodes[4];
	struct buffer lists = { 0 };
	size_t count = 0;
	for (; count < COUNT(nodes) && sketches[count].id; count++)
		nodes[count] = member_of(&sketches[count]);
	need.order = order;
	while (creates--) {
		struct shortlist best;
		placement_rank(nodes, count, &need, &best);
		for (size_t i = 0; i < best.count; i++)
			buffer_add_text(&lists, best.ids[i].text);
		buffer_add_text(&lists, creates ? " " : "");
	}
	while (count--)
		member_clear(&nodes[count]);
	return lists;
}

static void nodes_are_ranked_by_merit(void **state)
{
	// clang-format off
	static const struct {
		const char *why;
		struct sketch nodes[4];
		struct need need;
		int creates;
		const char *want;
	} cases[] = {
		{ "the emptiest three", { { "a", 0, 2000, 9 }, { "b", 0, 9000, 9 }, { "c", 0, 1000, 9 }, { "d", 0, 5000, 9 } }, {}, 1, "bda" },
		{ "an image beats room", { { "a", 0, 9000, 9 }, { "b", 0, 1000, 9, .has_image = true } }, {}, 1, "ba" },
		{ "a spare beats an image", { { "a", 0, 9000, 9, .has_image = true }, { "b", 0, 2000, 9, 1 } }, { .is_new = true }, 2, "ba ab" },
		{ "only for a new sandbox", { { "a", 0, 9000, 9 }, { "b", 0, 1000, 9, 1 } }, {}, 1, "ab" },
		{ "the full come last", { { "a", 0, 100, 9, 1, true }, { "b", 0, 9000, 0, 1, true }, { "c", 0, 1000, 9 } }, { .is_new = true }, 1, "cba" },
		{ "the small after the full", { { "a", 0, 9000, 9, .most_vcpus = 2 }, { "b", 0, 9000, 9, .most_vcpus = 4 }, { "c", 0, 100, 9 } }, { .is_new = true }, 1, "cba" },
		{ "whichever size is too small", { { "a", 0, 9000, 9, .most_disk_mib = 1023 }, { "b", 0, 1000, 9, .most_disk_mib = 1024 } }, { .is_new = true }, 1, "ba" },
		{ "or not at all", { { "a", 0, 100, 9 }, { "b", 0, 9000, 1 } }, { .insists_on_room = true }, 2, "b " },
		{ "a resized one leaves the small", { { "a", 0, 9000, 9, .most_vcpus = 4 }, { "b", 0, 1000, 9 } }, { .is_to_boot = true, .insists_on_room = true }, 1, "b" },
		{ "a burst is spread", { { "a", 0, 9000, 9 }, { "b", 0, 8900, 9 } }, {}, 3, "ab ba ab" },
		{ "neither lost nor draining", { { "a", 0, 9000, 9, .is_lost = true }, { "b", 0, 9000, 9, .is_draining = true } }, {}, 1, "" },
		{ "the same platform", { { "a", 0, 9000, 9 }, { "b", "rare", 1000, 9 } }, { .platform = "rare" }, 1, "b" },
		{ "the shorter platform of 0.1.0", { { "a", 0, 9000, 9 }, { "b", "rare+1", 1000, 9 } }, { .platform = "rare" }, 1, "b" },
		{ "no older kernel", { { "a", "p linux-6.9", 9000, 9 }, { "b", "p linux-6.12", 2000, 9 }, { "c", "p linux-6.10", 1000, 9 } }, { .platform = "p linux-6.10" }, 1, "bc" },
		{ "any kernel for 0.1.0's memory", { { "a", "p linux-5.10", 9000, 9 } }, { .platform = "p" }, 1, "a" },
		{ "the one that has a copy", { { "a", 0, 9000, 9, .has_image = true }, { "b", 0, 1000, 9 } }, { .prefers = "b" }, 1, "ba" },
		{ "not where it is", { { "a", 0, 9000, 9 }, { "b", 0, 1000, 9 } }, { .not_on = "a" }, 1, "b" },
	};
	// clang-format on
	FOREACH(each, cases) {
		scoped(buffer) got = rank(each->nodes, each->need, each->creates);
		if (!text_equal(buffer_text(&got), each->want))
			fail_msg("%s: got '%s', not '%s'", each->why, buffer_text(&got),
				 each->want);
	}
}

static void the_only_node_with_room_is_found_among_many(void **state)
{
	struct member nodes[200];
	FOREACH(node, nodes)
		*node = member_of(&(struct sketch){ "full", NULL, 100, 9 });
	for (size_t roomy = 0; roomy < COUNT(nodes); roomy++) {
		struct member full = nodes[roomy];
		nodes[roomy] = member_of(&(struct sketch){ "roomy", NULL, 9000, 9 });
		struct shortlist best;
		placement_rank(nodes, COUNT(nodes), &(struct need){ order }, &best);
		assert_string_equal(best.ids[0].text, "roomy");
		member_clear(&nodes[roomy]);
		nodes[roomy] = full;
	}
	FOREACH(node, nodes)
		member_clear(node);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nodes_are_ranked_by_merit),
		cmocka_unit_test(the_only_node_with_room_is_found_among_many),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
