/* Answers for a sandbox's gateway: its policy, its certificates, and each use of a secret. The
 * gateway has decided already, but it may be lying, so everything is checked here again. */
#pragma once

#include "control/control.h"

/* The hooks of a struct node_owner. */
int tenant_policy(void *control, const char *sandbox, struct buffer *json, struct error *err);
int tenant_certify(void *control, const char *sandbox, const char *host, struct certificate *leaf,
		   struct error *err);
int tenant_lend_secret(void *control, const char *sandbox, const struct request_line *request,
		       const char *secret, struct lent_secret *lent, struct error *err);
void tenant_report(void *control, const char *sandbox, const struct egress_event *event);

int tenant_placeholders(struct control *control, const char *sandbox, struct strings *env,
			struct error *err); /* NAME=VALUE */

void tenant_forget(struct control *control, const char *sandbox); /* when its record has changed */
void tenants_tidy(struct control *control);
