/* Organisations and API keys. Everything but a caller's own key is for admin keys only. */
#pragma once

#include "control/accounts/caller.h"
#include "control/common/peers.h"

/* Some E2B SDKs insist on this prefix, and one key opens both APIs. */
#define API_KEY_PREFIX "e2b_"

struct accounts {
	struct db *db;
	struct peers *peers;
	void (*on_revocation)(void *context); /* to close what the key has opened */
	void *context;
};

/* Makes `secret` an admin key of the default organisation, unless it is known, even as revoked. */
int accounts_adopt_admin_key(struct accounts *accounts, const char *secret, struct error *err);

int accounts_authenticate(struct accounts *accounts, const char *secret, int surface,
			  struct caller *caller, struct error *err);
int accounts_get_own_key(struct accounts *accounts, const struct caller *caller,
			 struct api_key *key, struct error *err);

int accounts_create_org(struct accounts *accounts, const char *name, const char *slug,
			struct organisation *org, struct error *err);
int accounts_list_orgs(struct accounts *accounts, const struct page *page, struct records *orgs,
		       struct error *err);

struct key_request {
	const char *org; /* id or slug, here and below */
	const char *name;
	bool admin;
	int surfaces;
	struct scope scope;
};
int accounts_create_key(struct accounts *accounts, const struct key_request *request,
			struct api_key *key, struct secret *secret, struct error *err);
int accounts_list_keys(struct accounts *accounts, const char *org, const struct page *page,
		       struct records *keys, struct error *err);
int accounts_revoke_key(struct accounts *accounts, const char *org, const char *key_id,
			struct error *err);
