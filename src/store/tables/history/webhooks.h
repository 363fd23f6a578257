/* Webhooks, how far each has got in its organisation's events, and the deliveries that failed. */
#pragma once

#include "store/tables/accounts/accounts.h"

#define WEBHOOK_PREFIX "wh_"

struct webhook {
	char id[ID_SIZE], org_id[ID_SIZE];
	struct scope scope; /* whose events it gets */
	char key_id[ID_SIZE];
	json_t *target;         /* `url` and `secret`; a URL may hold a credential too */
	json_t *types;          /* of the events that it gets; empty for all */
	int64_t place;          /* of the last event that has had its first attempt */
	char why_disabled[128]; /* or "" */
	int64_t created_at;
};

void webhook_clear(struct webhook *webhook);
int webhook_put(struct db *db, const struct webhook *webhook, struct error *err);
int webhook_find(struct db *db, const char *id, struct webhook *webhook, struct error *err);
int webhook_list(struct db *db, const char *org_id, const struct scope *scope,
		 const struct page *page, struct records *found, struct error *err);
int webhook_count(struct db *db, const char *org_id, int64_t *count, struct error *err);
int webhook_remove(struct db *db, const char *id, struct error *err);
int webhook_store_progress(struct db *db, const struct webhook *webhook, struct error *err);

/* Lists those with a retry that is due, or with a new event and fewer than `retries_max` waiting,
 * unless another server has claimed them. */
int webhook_list_due(struct db *db, const char *server_id, int64_t retries_max, struct strings *ids,
		     struct error *err);
/* Keeps other servers from the webhook until then. ERR_BUSY if one of them has it. */
int webhook_claim(struct db *db, const char *id, const char *server_id, int64_t until,
		  struct error *err);

enum delivery_state { DELIVERY_RETRYING, DELIVERY_DELIVERED, DELIVERY_GIVEN_UP };
extern const char *const delivery_state_names[];

/* A delivery is stored only once an attempt has failed. */
struct delivery {
	char event_id[ID_SIZE], webhook_id[ID_SIZE];
	char type[32];
	char *body;
	enum delivery_state state;
	int64_t attempts;
	char failure[512]; /* the last one */
	int64_t next_at, created_at, updated_at;
};

void delivery_clear(struct delivery *delivery);
int delivery_put(struct db *db, const struct delivery *delivery, struct error *err);
int delivery_find_due(struct db *db, const char *webhook_id, struct delivery *delivery,
		      struct error *err);
int delivery_list(struct db *db, const char *webhook_id, const struct page *page,
		  struct records *found, struct error *err); /* the newest first */
int delivery_count_retrying(struct db *db, const char *webhook_id, int64_t *count,
			    struct error *err);
/* Removes the deliveries that are over, but for the newest `kept`. */
int delivery_trim(struct db *db, const char *webhook_id, int64_t kept, struct error *err);
