/* The parts of the server that the APIs translate requests into calls on. The server fills this in.
 */
#pragma once

#include "api/relay/relay.h"
#include "build/builds.h"
#include "build/sources/uploads.h"
#include "control/accounts/quotas.h"
#include "control/egress/secrets.h"
#include "control/sandboxes/nodes.h"
#include "control/sandboxes/storage.h"
#include "control/sessions/broadcast.h"
#include "control/sessions/sandbox_tokens.h"
#include "control/sessions/watchers.h"

struct services {
	struct accounts *accounts;
	struct quotas *quotas;
	const struct guest_calls *guest_calls;

	const struct policies *policies;
	struct secrets *secrets;
	struct audit_log *audit;

	struct templates *templates;
	struct builds *builds;
	struct uploads *uploads;

	struct sandboxes *sandboxes;
	struct operations *operations;
	struct notifier *notifier;
	struct pools *pools;
	struct storage *storage;

	struct sessions *sessions;
	struct attachments *attachments;
	struct broadcasts *broadcasts;
	struct connections *connections;
	struct watchers *watchers;
	struct sandbox_tokens *sandbox_tokens;

	struct node *node; /* only to be described */
	struct nodes *nodes;
	struct relay *relay;

	const char *domain;                 /* under which sandboxes' ports have their names */
	const char *own_certificate;        /* PEM, or NULL if the operator has given one */
	const struct digest *metrics_token; /* its digest, or empty */
	void (*write_metrics)(void *context, struct buffer *out);
	void *metrics_context;
};
