/* Answers for a sandbox's gateway: its policy, its certificates, and each use of a secret. The
 * gateway has decided already, but it may be lying, so everything is checked here again. */
#pragma once

#include "control/control.h"
#include "store/sandboxes.h"

/* The hooks of a struct node_owner. */
int tenant_policy(void *control, const char *sandbox, struct buffer *json, struct error *err);
int tenant_certify(void *control, const char *sandbox, const char *host, struct certificate *leaf,
		   struct error *err);
int tenant_lend_secret(void *control, const char *sandbox, const struct request_line *request,
		       const char *secret, struct lent_secret *lent, struct error *err);
int tenant_confirm_secret(void *control, const char *sandbox, const char *secret_id,
			  const char *host, struct error *err);
void tenant_report(void *control, const char *sandbox, const struct egress_event *event);

int tenant_placeholders(struct control *control, const char *sandbox, struct strings *env,
			struct error *err); /* NAME=VALUE */

/* When its record has changed. What has been noted is known even while the database is away. */
void tenant_note(struct control *control, const struct sandbox *sandbox);
void tenant_forget(struct control *control, const char *sandbox);
void tenants_tidy(struct control *control); /* wipes the secrets that it has at hand */

/* A node of a cluster reads a secret again after the first of these, and uses none that is older
 * than both together. A change is acknowledged only after that. */
#define SECRET_KEPT_MS 200
#define SECRET_GRACE_MS 500
