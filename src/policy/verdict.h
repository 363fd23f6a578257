/* Decides where a sandbox may go. No I/O: callers resolve names and act on the verdict. Each
 * refusal is ERR_FORBIDDEN, in words for the agent that meets it. */
#pragma once

#include "policy/policy.h"

/* How much of a flow the gateway would see. */
enum carriage {
	CARRY_HTTP,         /* every request */
	CARRY_UNOPENED_TLS, /* the name in the handshake */
	CARRY_RAW, /* nothing: any name comes from an earlier lookup, or from TLS around it */
};

struct destination {
	char name[NAME_SIZE]; /* empty if the flow has none */
	uint32_t address;     /* the guest's choice */
	uint16_t port;
	enum carriage carriage;
	bool is_approved; /* by a person, for this one request or connection */
};

bool port_is_web(uint16_t port);

struct host_text {
	char text[NAME_SIZE];
};
struct host_text destination_host(const struct destination *to); /* its name, or else its address */

struct verdict {
	bool by_name;          /* the name is to be resolved, and the guest's address ignored */
	char rule[LABEL_SIZE]; /* the one that decided */
};

int policy_judge_lookup(const struct policy *policy, const char *name, struct verdict *verdict,
			struct error *err);

/* The first step, before anything is resolved. */
int policy_judge(const struct policy *policy, const struct destination *to, struct verdict *verdict,
		 struct error *err);

/* The second, for the very address that is dialled. `is_own` says that it is the host's. */
int policy_judge_address(const struct policy *policy, const struct destination *to,
			 uint32_t address, bool is_own, struct verdict *verdict, struct error *err);

/* The same two steps for a request, whose connection those above have allowed. */
int policy_judge_request(const struct policy *policy, const struct destination *to,
			 const struct request_facts *request, struct verdict *verdict,
			 struct error *err);
int policy_judge_request_at(const struct policy *policy, const struct destination *to,
			    const struct request_facts *request, uint32_t address, bool is_own,
			    struct verdict *verdict, struct error *err);

/* Whether only a person's approval is missing. `request` is NULL for a connection, and a lookup has
 * the port 0. */
bool policy_would_ask(const struct policy *policy, const struct destination *to,
		      const struct request_facts *request);

/* For a name under NEIGHBOUR_DOMAIN, which the functions above refuse. Returns the rule that allows
 * it, or NULL. A lookup has the port 0. */
const struct selector *policy_judge_neighbour(const struct policy *policy,
					      const struct destination *to, struct verdict *verdict,
					      struct error *err);

/* Whether a rule denies the destination by its name: as it is carried, or whatever it asks for. */
bool policy_denies(const struct policy *policy, const struct destination *to);
bool policy_denies_name(const struct policy *policy, const char *name, uint16_t port);
bool policy_may_open(const struct policy *policy, uint32_t closed_address);
