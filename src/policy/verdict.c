#include "policy/verdict.h"

#include "base/text.h"
#include "policy/exclusive.h"

#define ANY_PORT 0
#define PATH_SHOWN_MAX 100

/* What a selector is held against. */
struct question {
	const struct destination *to;
	uint32_t address;
	bool address_known;                  /* not so while the name is yet to be resolved */
	bool name_counts;                    /* the name is what gets dialled, and no mere claim */
	const struct request_facts *request; /* NULL if it is about a connection or a lookup */
};

struct host_text destination_host(const struct destination *to)
{
	struct host_text host;
	stpcpy(host.text, to->name[0] ? to->name : address_text(to->address).text);
	return host;
}

static bool matches_host(const struct selector *selector, const struct question *question)
{
	if (selector->pattern)
		return question->name_counts &&
		       pattern_matches(selector->pattern, question->to->name);
	if (!question->address_known)
		return selector->range.first == 0 && selector->range.last == UINT32_MAX;
	return range_holds(selector->range, question->address);
}

/* A flow that is not opened could carry any request. */
static bool may_cover_request(const struct selector *selector, const struct question *question)
{
	if (!selector->is_narrow || question->to->carriage != CARRY_HTTP)
		return true;
	return question->request && request_filter_may_cover(&selector->filter, question->request);
}

/* For deny rules and exemptions. */
static const struct selector *find(const struct selectors *list, const struct question *question)
{
	FOREACH_SELECTOR(selector, list) {
		if (selector->port_count && !selector_lists_port(selector, question->to->port))
			continue;
		if (matches_host(selector, question) && may_cover_request(selector, question))
			return selector;
	}
	return NULL;
}

bool port_is_web(uint16_t port)
{
	return port == 80 || port == 443;
}

static bool covers_request(const struct selector *selector, const struct question *question)
{
	if (!selector->is_narrow)
		return true;
	if (question->to->carriage != CARRY_HTTP)
		return false;
	if (!question->request)
		return true; /* each of the connection's requests is judged in its turn */
	if (selector->git.path)
		return git_rule_covers(&selector->git, question->request);
	return request_filter_covers(&selector->filter, question->request);
}

/* Many names share an address on the web's ports, so there a name admits only what shows it. */
static bool admits(const struct selector *selector, const struct question *question)
{
	const struct destination *to = question->to;
	if (!matches_host(selector, question) || !covers_request(selector, question))
		return false;
	if (to->port == ANY_PORT)
		return true;
	if (selector->pattern && to->carriage == CARRY_RAW && port_is_web(to->port))
		return false;
	if (selector->port_count)
		return selector_lists_port(selector, to->port);
	return !selector->pattern || port_is_web(to->port);
}

static const struct selector *find_admitting(const struct selectors *list,
					     const struct question *question)
{
	FOREACH_SELECTOR(selector, list)
		if (admits(selector, question))
			return selector;
	return NULL;
}

/* A name that is merely claimed is enough to be refused for. */
static const struct selector *find_denying(const struct policy *policy, struct question question)
{
	question.name_counts = true;
	return find(&policy->deny, &question);
}

static int refuse(const struct destination *to, const char *rule, const char *why,
		  struct verdict *verdict, struct error *err)
{
	char port[8] = "";
	if (to->port != ANY_PORT)
		text_print(port, ":%u", to->port);
	text_copy(verdict->rule, rule);
	return error_set(err, ERR_FORBIDDEN, "%s%s %s", destination_host(to).text, port, why);
}

static int refuse_and_advise(const struct destination *to, const char *problem, const char *list,
			     struct verdict *verdict, struct error *err)
{
	char why[420], ports[24] = "";
	bool is_raw_web = to->carriage == CARRY_RAW && port_is_web(to->port);
	bool by_name = to->name[0] && !is_raw_web;
	if (to->port != ANY_PORT && !(by_name && port_is_web(to->port)))
		text_print(ports, ",\"ports\":[%u]", to->port);
	text_print(why, "%s; add {\"%s\":\"%s\"%s} to %s", problem, by_name ? "domain" : "ip",
		   by_name ? to->name : address_text(to->address).text, ports, list);
	return refuse(to, "default", why, verdict, err);
}

/* Says what a reader of the rules would not expect to matter. */
static const char *peculiarity_of(const struct request_facts *request)
{
	if (!request->has_plain_path)
		return ", whose path servers may read in different ways";
	if (request->overrides_method)
		return ", which overrides its method";
	if (request->git_body && request->git_body->refs.count)
		return ", which pushes to a ref that is not among the rule's branches";
	enum git_action action = git_request_of(request->method, request->target).action;
	if (action == GIT_WRITE || action == GIT_PUSH)
		return ", which writes to a repository, as only a git rule with :write allows";
	return "";
}

/* The query is left out, because it may hold a credential. */
static int refuse_request(const struct question *question, const char *rule, const char *problem,
			  struct verdict *verdict, struct error *err)
{
	const struct request_facts *request = question->request;
	char why[420];
	text_print(why, "%s %s %.*s%s", problem, request->method,
		   (int)lesser(strcspn(request->target, "?"), PATH_SHOWN_MAX), request->target,
		   peculiarity_of(request));
	return refuse(question->to, rule, why, verdict, err);
}

static int refuse_by_rule(const struct question *question, const struct selector *denying,
			  struct verdict *verdict, struct error *err)
{
	char why[420];
	if (denying->is_narrow && question->request) {
		text_print(why, "has the deny rule '%.150s', so it gets no", denying->label);
		return refuse_request(question, denying->label, why, verdict, err);
	}
	text_print(why, "is denied by the rule '%s'%s", denying->label,
		   denying->is_narrow ? ", which cannot see into this connection" : "");
	return refuse(question->to, denying->label, why, verdict, err);
}

static int refuse_unlisted(const struct policy *policy, const struct question *question,
			   struct verdict *verdict, struct error *err)
{
	struct question connection = *question;
	connection.request = NULL;
	if (question->request && find_admitting(&policy->allow, &connection))
		return refuse_request(question, "default",
				      "is allowed by the sandbox's network policy only for some "
				      "requests, and not for",
				      verdict, err);
	return refuse_and_advise(question->to, "is not allowed by the sandbox's network policy",
				 "egress.allow", verdict, err);
}

static bool hides_credentials(const struct policy *policy, const struct destination *to)
{
	return to->carriage != CARRY_HTTP &&
	       credential_rules_are_exclusive(&policy->credentials, to->name);
}

static bool only_reads(const struct request_facts *request)
{
	if (request->overrides_method || request->is_websocket)
		return false;
	if (text_among(request->method, STRINGS("GET", "HEAD", "OPTIONS")))
		return true;
	enum git_action action = git_request_of(request->method, request->target).action;
	bool is_download = request->git_body && request->git_body->is_download;
	return request->has_plain_path &&
	       (action == GIT_READ || (action == GIT_LFS_BATCH && is_download));
}

/* An exception without ports covers them all, since it only lifts a limit. */
static bool is_writable(const struct policy *policy, const struct question *question)
{
	FOREACH_SELECTOR(selector, &policy->writable) {
		if (selector->port_count && !selector_lists_port(selector, question->to->port))
			continue;
		if (matches_host(selector, question) && covers_request(selector, question))
			return true;
	}
	return false;
}

static int judge_read_only(const struct policy *policy, const struct question *question,
			   struct verdict *verdict, struct error *err)
{
	const struct destination *to = question->to;
	if (!policy->is_read_only || to->port == ANY_PORT || is_writable(policy, question))
		return 0;
	if (to->carriage != CARRY_HTTP)
		return refuse(
			to, "read_only",
			"gets only HTTP that the gateway sees, because the sandbox's network is "
			"read-only",
			verdict, err);
	if (!question->request || only_reads(question->request))
		return 0;
	return refuse_request(question, "read_only",
			      question->request->is_websocket
				      ? "is read-only for this sandbox, so it gets no WebSocket by"
				      : "is read-only for this sandbox, so it gets no",
			      verdict, err);
}

/* What no allow rule and no approval can override. */
static int judge_limits(const struct policy *policy, const struct question *question,
			struct verdict *verdict, struct error *err)
{
	const struct destination *to = question->to;
	const struct selector *denying = find_denying(policy, *question);
	if (denying)
		return refuse_by_rule(question, denying, verdict, err);
	if (hides_credentials(policy, to))
		return refuse(
			to, "exclusive",
			"has an exclusive credential, so it gets only HTTP that the gateway sees",
			verdict, err);
	for (size_t i = 0; i < policy->ceiling_count; i++)
		if (!find_admitting(&policy->ceilings[i], question))
			return refuse(to, "operator",
				      "is outside what this server's operator allows", verdict,
				      err);
	return judge_read_only(policy, question, verdict, err);
}

static bool is_approved(const struct policy *policy, const struct destination *to)
{
	return policy->asks && to->is_approved;
}

static int refuse_neighbour(const struct destination *to, struct verdict *verdict,
			    struct error *err)
{
	return refuse(
		to, "default",
		"is no neighbour that the sandbox's network policy allows; see --allow-sandbox",
		verdict, err);
}

static int judge_lists(const struct policy *policy, const struct question *question,
		       struct verdict *verdict, struct error *err)
{
	if (judge_limits(policy, question, verdict, err) < 0)
		return -1;
	if (name_is_neighbours(question->to->name))
		return refuse_neighbour(question->to, verdict, err);
	const struct selector *allowing = find_admitting(&policy->allow, question);
	if (allowing)
		stpcpy(verdict->rule, allowing->label);
	else if (policy->allows_by_default)
		stpcpy(verdict->rule, "default");
	else if (is_approved(policy, question->to))
		stpcpy(verdict->rule, "approval");
	else
		return refuse_unlisted(policy, question, verdict, err);
	return 0;
}

/* Unopened, a flow could ask for any host that shares the address. */
static int judge_unopened(const struct policy *policy, struct question question,
			  struct verdict *verdict, struct error *err)
{
	struct question by_address = question;
	by_address.name_counts = false;
	by_address.address_known = question.address_known = true;
	if (question.to->carriage != CARRY_UNOPENED_TLS || find(&policy->exempt, &question) ||
	    (!policy->intercepts &&
	     (policy->allows_by_default || find_admitting(&policy->allow, &by_address))))
		return 0;
	return refuse_and_advise(
		question.to, "is allowed only by name, so its TLS must be intercepted",
		"tls_interception_exemptions, or turn tls_interception on", verdict, err);
}

bool policy_may_open(const struct policy *policy, uint32_t closed_address)
{
	FOREACH_SELECTOR(selector, &policy->eligible)
		if (range_holds(selector->range, closed_address))
			return !address_is_stand_in(closed_address);
	return false;
}

static int judge_closed(const struct policy *policy, const struct question *question,
			struct verdict *verdict, struct error *err)
{
	if (!policy_may_open(policy, question->address))
		return refuse(question->to, "private",
			      "is at a private address or the host's own, which only the operator "
			      "can open, with --allow-private",
			      verdict, err);
	if (is_approved(policy, question->to))
		return 0;
	FOREACH_SELECTOR(selector, &policy->allow) {
		bool is_explicit = selector->pattern ||
				   selector->range.first == selector->range.last ||
				   range_is_closed(selector->range);
		if (is_explicit && admits(selector, question)) {
			text_copy(verdict->rule, selector->label);
			return 0;
		}
	}
	return refuse_and_advise(question->to,
				 "is at a private address, which needs a rule of its own",
				 "egress.allow", verdict, err);
}

int policy_judge_lookup(const struct policy *policy, const char *name, struct verdict *verdict,
			struct error *err)
{
	struct destination to = { .port = ANY_PORT };
	text_copy(to.name, name);
	return judge_lists(policy, &(struct question){ .to = &to, .name_counts = true }, verdict,
			   err);
}

int policy_judge_address(const struct policy *policy, const struct destination *to,
			 uint32_t address, bool is_own, struct verdict *verdict, struct error *err)
{
	return policy_judge_request_at(policy, to, NULL, address, is_own, verdict, err);
}

int policy_judge_request_at(const struct policy *policy, const struct destination *to,
			    const struct request_facts *request, uint32_t address, bool is_own,
			    struct verdict *verdict, struct error *err)
{
	struct question question = { to, address, true, verdict->by_name, request };
	if (judge_lists(policy, &question, verdict, err) < 0 ||
	    judge_unopened(policy, question, verdict, err) < 0)
		return -1;
	if (is_own || address_is_closed(address))
		return judge_closed(policy, &question, verdict, err);
	return 0;
}

static bool has_name_rule(const struct selectors *list, const struct question *question)
{
	FOREACH_SELECTOR(selector, list)
		if (selector->pattern && admits(selector, question))
			return true;
	return false;
}

/* Whether anything that the flow would be granted hangs on its name. */
static bool name_matters(const struct policy *policy, const struct question *question)
{
	const struct destination *to = question->to;
	if (is_approved(policy, to))
		return true;
	for (size_t i = 0; i < policy->ceiling_count; i++)
		if (has_name_rule(&policy->ceilings[i], question))
			return true;
	if (has_name_rule(&policy->writable, question))
		return true;
	return address_is_stand_in(to->address) || has_name_rule(&policy->allow, question) ||
	       (to->carriage == CARRY_UNOPENED_TLS && find(&policy->exempt, question)) ||
	       (to->carriage == CARRY_HTTP &&
		credential_rules_name_host(&policy->credentials, to->name));
}

int policy_judge(const struct policy *policy, const struct destination *to, struct verdict *verdict,
		 struct error *err)
{
	struct question question = { to, to->address, false, true };
	verdict->by_name = to->name[0] && name_matters(policy, &question) &&
			   judge_lists(policy, &question, verdict, err) == 0;
	if (verdict->by_name)
		return judge_unopened(policy, question, verdict, err);
	return policy_judge_address(policy, to, to->address, false, verdict, err);
}

int policy_judge_request(const struct policy *policy, const struct destination *to,
			 const struct request_facts *request, struct verdict *verdict,
			 struct error *err)
{
	struct question question = { to, to->address, false, true };
	verdict->by_name = to->name[0] && name_matters(policy, &question);
	if (!verdict->by_name)
		return policy_judge_request_at(policy, to, request, to->address, false, verdict,
					       err);
	question.request = request;
	if (judge_lists(policy, &question, verdict, err) == 0)
		return 0;

	/* An address rule may still cover it. If none does, the refusal by name says more. */
	struct verdict by_address = { 0 };
	if (policy_judge_request_at(policy, to, request, to->address, false, &by_address,
				    &(struct error){ 0 }) < 0)
		return -1;
	*verdict = by_address;
	return 0;
}

static bool allows(const struct policy *policy, const struct destination *to,
		   const struct request_facts *request)
{
	struct verdict verdict = { 0 };
	struct error err;
	if (to->port == ANY_PORT)
		return judge_lists(policy, &(struct question){ .to = to, .name_counts = true },
				   &verdict, &err) == 0;
	if (policy_judge(policy, to, &verdict, &err) < 0)
		return false;
	return !request || policy_judge_request(policy, to, request, &verdict, &err) == 0;
}

/* A person is not asked about what no rule could allow, nor about a request that may be other than
 * it seems to a host that has rules for its requests. */
bool policy_would_ask(const struct policy *policy, const struct destination *to,
		      const struct request_facts *request)
{
	if (!policy->asks || allows(policy, to, request))
		return false;
	if (to->name[0] && to->carriage == CARRY_RAW && port_is_web(to->port))
		return false;
	bool is_ambiguous = request && (!request->has_plain_path || request->overrides_method);
	if (is_ambiguous && allows(policy, to, NULL))
		return false;
	struct destination approved = *to;
	approved.is_approved = true;
	return allows(policy, &approved, request);
}

/* An operator's `only` lists a neighbour by its name, which here cannot stand for another host. */
const struct selector *policy_judge_neighbour(const struct policy *policy,
					      const struct destination *to, struct verdict *verdict,
					      struct error *err)
{
	struct destination unopened = *to;
	unopened.carriage = CARRY_UNOPENED_TLS;
	const struct question question = { &unopened, .name_counts = true };
	if (judge_limits(policy, &question, verdict, err) < 0)
		return NULL;
	const struct selector *allowing = find_admitting(&policy->neighbours, &question);
	if (allowing)
		stpcpy(verdict->rule, allowing->label);
	else
		refuse_neighbour(to, verdict, err);
	return allowing;
}

bool policy_denies(const struct policy *policy, const struct destination *to)
{
	return find_denying(policy, (struct question){ .to = to }) || hides_credentials(policy, to);
}

bool policy_denies_name(const struct policy *policy, const char *name, uint16_t port)
{
	struct destination to = { .port = port };
	text_copy(to.name, name);
	return policy_denies(policy, &to);
}
