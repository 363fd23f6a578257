/* Credential rules: which secret goes into which requests, and how. */
#pragma once

#include "policy/selector.h"

#define SECRET_NAME_SIZE 129
#define SECRET_VALUE_MAX KIB(16)
#define TEMPLATE_SLOT "${secret}"

bool secret_name_valid(const char *name); /* no such name can be taken for an id */

/* The pointers here and in a rule are into the policy's JSON. */
struct binding {
	char secret[SECRET_NAME_SIZE]; /* a name or an id */
	const char *header;            /* or else a placeholder, or `signs_for_aws` */
	const char *template, *basic_user,
		*value; /* at most one; with a value there is no secret */
	const char *variable;
	char *placeholder;
	bool signs_for_aws;
};

/* Whether it puts in a secret, or a plain value under a name such as Authorization or X-Api-Key. */
bool binding_is_credential(const struct binding *binding);
bool header_is_credential(const char *name);

struct credential_rule {
	const char *id, *path_prefix;
	char host[PATTERN_SIZE];
	uint16_t port;
	json_t *methods; /* NULL for all */
	struct binding *bindings;
	size_t binding_count;
	bool is_final;     /* no later rule applies to a request that it covers */
	bool is_exclusive; /* no request to its host may carry a credential of the guest's own */
};

struct credential_rules {
	struct credential_rule *items;
	size_t count;
};

int credential_rules_parse(const json_t *array, struct credential_rules *rules, struct error *err);
void credential_rules_clear(struct credential_rules *rules);

struct request_line {
	const char *host;
	uint16_t port;
	const char *method, *path; /* the path may have a query */
};

bool credential_rule_covers(const struct credential_rule *rule, const struct request_line *request);
bool credential_rules_name_host(const struct credential_rules *rules, const char *host);
bool credential_rules_guard_host(const struct credential_rules *rules,
				 const char *host); /* one for it has a credential */

/* The first rule that puts that secret, by this very name or id, or that header into the request.
 * NULL if there is none. */
const struct credential_rule *credential_rule_for_secret(const struct credential_rules *rules,
							 const struct request_line *request,
							 const char *secret);
const struct credential_rule *credential_rule_for_header(const struct credential_rules *rules,
							 const struct request_line *request,
							 const char *header);

/* Fields that concern one connection or say where a request goes. A gateway passes none on. */
bool header_is_for_gateway(const char *name);

#define FOREACH_RULE(rule, rules)                                 \
	for (const struct credential_rule *rule = (rules)->items; \
	     rule && rule < (rules)->items + (rules)->count; rule++)
#define FOREACH_BINDING(binding, rule)                         \
	for (const struct binding *binding = (rule)->bindings; \
	     binding && binding < (rule)->bindings + (rule)->binding_count; binding++)

bool secret_text_is_clean(const char *text); /* no control character, and no blank at either end */
