/* The parts of the server that the APIs translate requests into calls on. The server fills this in.
 */
#pragma once

#include "api/relay/relay.h"
#include "build/builds.h"
#include "build/sources/uploads.h"
#include "control/accounts/quotas.h"
#include "control/egress/secrets.h"
#include "control/history/histories.h"
#include "control/replay/diff.h"
#include "control/replay/replays.h"
#include "control/sandboxes/nodes.h"
#include "control/sandboxes/space/storage.h"
#include "control/sessions/broadcast.h"
#include "control/sessions/sandbox_tokens.h"
#include "control/sessions/watchers.h"
#include "control/volumes/volumes.h"
#include "control/webhooks/webhooks.h"

struct services {
	struct accounts *accounts;
	struct quotas *quotas;
	const struct guest_calls *guest_calls;

	const struct policies *policies;
	struct secrets *secrets;
	struct audit_log *audit;

	const struct histories *histories;
	struct event_log *events;
	const struct webhooks *webhooks;

	struct volumes *volumes;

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
	const struct replays *replays;
	struct differ *differ;

	struct node *node; /* only to be described */
	struct nodes *nodes;
	struct relay *relay;

	const char *domain;                 /* under which sandboxes' ports have their names */
	const char *own_certificate;        /* PEM, or NULL if the operator has given one */
	const struct digest *metrics_token; /* its digest, or empty */
	void (*write_metrics)(void *context, struct buffer *out);
	void *metrics_context;
};

/* Relays a request about a volume, if the caller has such a volume. */
static inline enum relayed relay_to_volume(const struct services *services, struct http_call *call,
					   const struct caller *caller, const char *id_or_name,
					   struct error *err)
{
	struct volume volume;
	if (volumes_get(services->volumes, caller, id_or_name, &volume, err) < 0)
		return RELAY_FAILED;
	return services->relay->ops->to_volume(services->relay, call, caller->org_id, &volume, err);
}
