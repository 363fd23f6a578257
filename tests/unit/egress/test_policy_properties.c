/* Random policies over a small world, held against what docs/egress.md says of any policy. */
#include "base/text.h"
#include "policy/verdict.h"
#include "prng.h"
#include "unit.h"

#define SEEDS 1500

static const char *const names[] = { "a.test", "b.a.test", "c.b.a.test", "ba.test", "" };
static const struct {
	uint32_t address;
	bool may_open;
} places[] = {
	{ IPV4(198, 51, 100, 7), true },
	{ IPV4(203, 0, 113, 9), true },
	{ IPV4(10, 9, 0, 1), true },
	{ IPV4(10, 8, 0, 1), false },
};
static const uint16_t ports[] = { 22, 80, 443 };

/* Which of the names and the places each one is about, spelled out rather than computed. */
static const struct host_rule {
	const char *kind, *text, *names, *places;
} host_rules[] = {
	{ "domain", "A.test", "y----", "----" },
	{ "domain", "b.a.test.", "-y---", "----" },
	{ "wildcard_domain", "*.a.test", "-yy--", "----" },
	{ "wildcard_domain", "*.b.a.test", "--y--", "----" },
	{ "ip", "198.51.100.7", "-----", "y---" },
	{ "cidr", "192.0.0.0/4", "-----", "yy--" },
	{ "cidr", "10.0.0.0/8", "-----", "--yy" },
	{ "cidr", "0.0.0.0/0", "-----", "yyyy" },
	{ "cidr", "::/0", "-----", "----" },
};

struct rules {
	size_t count;
	struct rule {
		const struct host_rule *host;
		uint16_t port; /* 0 for none */
	} items[4];
};

struct draft {
	bool allows_by_default, intercepts, has_ceiling;
	struct rules allow, deny, exempt, ceiling;
};

struct flow_case {
	size_t name, place;
	uint16_t port;
	enum carriage carriage;
};

static void add_rules(uint64_t *prng, unsigned count, struct rules *rules)
{
	while (count--) {
		const struct host_rule *host = &PICK(prng, host_rules);
		rules->items[rules->count++] =
			(struct rule){ host, prng_below(prng, 2) ? PICK(prng, ports) : 0 };
	}
}

static struct draft draft_of(uint64_t *prng)
{
	struct draft draft = { 0 };
	draft.allows_by_default = prng_below(prng, 4) == 0;
	draft.intercepts = prng_below(prng, 2);
	add_rules(prng, prng_below(prng, 4), &draft.allow);
	add_rules(prng, prng_below(prng, 2), &draft.deny);
	add_rules(prng, prng_below(prng, 2), &draft.exempt);
	return draft;
}

static json_t *list_of(const struct rules *rules, bool backwards)
{
	json_t *list = json_array();
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++)
		json_array_insert_new(list, backwards ? 0 : json_array_size(list),
				      json_pack("{ss so*}", rule->host->kind, rule->host->text,
						"port",
						rule->port ? json_integer(rule->port) : NULL));
	return list;
}

static struct policy *policy_of(const struct draft *draft, bool backwards)
{
	// clang-format off
	json_auto_t *source = json_pack("{s{s{ss so so} ss so} s[o*] s[{ss}]}",
		"policy",
			"egress",
				"default_action", draft->allows_by_default ? "allow" : "deny",
				"allow", list_of(&draft->allow, backwards),
				"deny", list_of(&draft->deny, backwards),
			"tls_interception", draft->intercepts ? "on" : "off",
			"tls_interception_exemptions", list_of(&draft->exempt, backwards),
		"profiles", draft->has_ceiling ? json_pack("{so}", "only", list_of(&draft->ceiling, backwards)) : NULL,
		"eligible", "cidr", "10.9.0.0/16");
	// clang-format on
	struct policy *policy = policy_parse(source, &(struct error){ 0 });
	assert_non_null(policy);
	return policy;
}

/* Both steps, for a name that resolves to the address that the guest chose. */
static bool admits(const struct policy *policy, const struct flow_case *flow)
{
	struct destination to = { "", places[flow->place].address, flow->port, flow->carriage };
	struct verdict verdict = { 0 };
	struct error err;
	text_copy(to.name, names[flow->name]);
	return policy_judge(policy, &to, &verdict, &err) == 0 &&
	       policy_judge_address(policy, &to, to.address, false, &verdict, &err) == 0;
}

static bool any_is_about(const struct rules *rules, const struct flow_case *flow)
{
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++)
		if ((rule->host->names[flow->name] == 'y' ||
		     rule->host->places[flow->place] == 'y') &&
		    (!rule->port || rule->port == flow->port))
			return true;
	return false;
}

#define HOLDS(claim) ((claim) ? (void)0 : fail_at(seed, #claim))

static void fail_at(uint64_t seed, const char *claim)
{
	fail_msg("with seed %d it is not so that %s", (int)seed, claim);
}

static size_t check_seed(uint64_t seed)
{
	uint64_t prng = seed;
	struct draft draft = draft_of(&prng), wider = draft, narrower = draft, capped = draft;
	add_rules(&prng, 1, &wider.allow);
	add_rules(&prng, 1, &narrower.deny);
	add_rules(&prng, prng_below(&prng, 3), &capped.ceiling);
	capped.has_ceiling = true;
	owned(policy) policy = policy_of(&draft, false);
	owned(policy) reversed = policy_of(&draft, true);
	owned(policy) with_allow = policy_of(&wider, false);
	owned(policy) with_deny = policy_of(&narrower, false);
	owned(policy) with_ceiling = policy_of(&capped, false);

	size_t admitted = 0;
	for (int turn = 0; turn < 60; turn++) {
		struct flow_case flow = { .name = prng_below(&prng, COUNT(names)) };
		flow.place = prng_below(&prng, COUNT(places));
		flow.port = PICK(&prng, ports);
		flow.carriage = prng_below(&prng, CARRY_RAW + 1);
		bool passes = admits(policy, &flow), is_denied = any_is_about(&draft.deny, &flow),
		     is_allowed = draft.allows_by_default || any_is_about(&draft.allow, &flow),
		     is_plain = flow.carriage == CARRY_HTTP && flow.port != 22 && flow.place < 2;
		admitted += passes;
		HOLDS(!passes || (is_allowed && !is_denied && places[flow.place].may_open));
		HOLDS(!is_plain || passes == (is_allowed && !is_denied));
		HOLDS(admits(reversed, &flow) == passes);
		HOLDS(admits(with_allow, &flow) >= passes);
		HOLDS(admits(with_deny, &flow) <= passes);
		HOLDS(admits(with_ceiling, &flow) <=
		      (passes && any_is_about(&capped.ceiling, &flow)));
	}
	return admitted;
}

static void every_policy_keeps_the_rules_of_precedence(void **state)
{
	size_t admitted = 0;
	for (uint64_t seed = 1; seed <= SEEDS; seed++)
		admitted += check_seed(seed);
	assert_in_range(admitted, 6 * SEEDS, 54 * SEEDS);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		every_policy_keeps_the_rules_of_precedence) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
