/* Reads, as root, what the operator has said about egress and secrets. */
#pragma once

#include "command/flags.h"
#include "server/setup.h"

struct egress_flags {
	struct strings dns, allow_private; /* an item may be a list with commas */
	const char *upstream_ca, *upstream_proxy, *profiles, *master_key, *aws_credentials;
	uint64_t ask_timeout_s; /* 0 for the default */
};

// clang-format off
#define EGRESS_FLAGS(flags) FLAGS( \
	{ "dns", 0, "ADDR[:PORT]", "A resolver for sandboxes (default: the host's)", \
	  .list = &(flags).dns }, \
	{ "upstream-ca", 0, "FILE", "PEM roots to trust in origins, besides the system's", \
	  .text = &(flags).upstream_ca }, \
	{ "upstream-proxy", 0, "URL", "An HTTP proxy to send all connections through", \
	  .text = &(flags).upstream_proxy }, \
	{ "allow-private", 0, "CIDR", "A private range that a policy's rule may open", \
	  .list = &(flags).allow_private }, \
	{ "egress-profiles", 0, "FILE", "Named sets of rules, as JSON", .text = &(flags).profiles }, \
	{ "ask-timeout", 0, "SECONDS", "How long a request waits for approval (default: 120)", \
	  .number = &(flags).ask_timeout_s }, \
	{ "aws-credentials", 0, "FILE", "Keys, as JSON, that read AWS Secrets Manager", \
	  .text = &(flags).aws_credentials }, \
	{ "master-key", 0, "FILE", "Encrypts secrets (default: made in the data folder)", \
	  .text = &(flags).master_key })
// clang-format on

/* Reads the rules, and the way out that gateways and the server's own requests take. */
int egress_setup_settings(const struct egress_flags *flags, struct daemon_setup *setup,
			  struct error *err);

/* Reads those, and opens the gateway's program, which an API server does not need. */
int egress_setup_read(const struct egress_flags *flags, struct daemon_setup *setup,
		      struct error *err);
