/* Webhooks as callers see them. A webhook gets the events that the key which made it may see. */
#pragma once

#include "control/egress/policies.h"
#include "control/history/event_log.h"
#include "store/tables/history/webhooks.h"

#define WEBHOOKS_PER_ORG 32
#define WEBHOOK_URL_MAX 2048

struct webhooks {
	struct db *db;
	const struct policies *policies;
	struct event_log *events;
};

struct webhook_request {
	const char *url;
	json_t *types; /* NULL for all. One that ends in `.*` stands for all that begin so. */
};

int webhooks_create(const struct webhooks *webhooks, const struct caller *caller,
		    const struct webhook_request *request, struct webhook *webhook,
		    struct error *err);
int webhooks_get(const struct webhooks *webhooks, const struct caller *caller, const char *id,
		 struct webhook *webhook, struct error *err);
int webhooks_list(const struct webhooks *webhooks, const struct caller *caller,
		  const struct page *page, struct records *found, struct error *err);
int webhooks_delete(const struct webhooks *webhooks, const struct caller *caller, const char *id,
		    struct error *err);
int webhooks_list_failures(const struct webhooks *webhooks, const struct caller *caller,
			   const char *id, const struct page *page, struct records *found,
			   struct error *err);

bool webhook_wants(const struct webhook *webhook, const char *type);
