/* The host names of sandboxes' ports: `<port>-<sandbox id>.<domain>`. No I/O. */
#pragma once

#include "control/sessions/connections.h"

struct port_name {
	char text[320];
};

/* With a hyphen for the id's underscore, which a host name may not hold. */
struct port_name port_name_of(const char *sandbox_id, uint16_t port, const char *domain);

/* Fills in the sandbox and the port, if `authority` names them. The id may lack its prefix or its
 * hyphens. */
bool port_name_parse(const char *authority, const char *domain, struct grant *grant);

/* Whether its id has neither prefix nor hyphens, as E2B writes it. */
bool port_name_is_bare(const char *authority);

/* A wildcard certificate needs two labels after its star, so one label gets another before it. */
struct port_name wildcard_domain_of(const char *domain);
