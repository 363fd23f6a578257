/* Reads and changes the network policy that a sandbox has. */
#pragma once

#include "client/client.h"
#include "client/policy_flags.h"

/* The caller sets the first two members, and releases `policy`. */
struct stored_policy {
	struct client *client;
	struct id id;
	json_t *policy;
	char etag[80];
};

int stored_policy_read(struct stored_policy *stored, struct error *err);

/* A NULL policy stands for the template's. The ETag makes a concurrent change fail this one. */
int stored_policy_write(const struct stored_policy *stored, struct error *err);

/* Adds the flags to what has been read, and stores the secrets that they name. */
int stored_policy_add(struct stored_policy *stored, const struct policy_flags *flags,
		      struct error *err);
