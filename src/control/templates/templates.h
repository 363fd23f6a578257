/* Templates as callers see them. A key uses those of its scope, of the scopes around it and the
 * shared ones. It changes those of its scope and, by their ids, those of the scopes inside it. A
 * change with `is_shared` is for admin keys. */
#pragma once

#include "control/accounts/caller.h"
#include "control/egress/policies.h"
#include "control/templates/collector.h"
#include "control/templates/reference.h"
#include "store/tables/templates/builds.h"
#include "store/tables/templates/templates.h"

struct templates {
	struct db *db;
	const struct policies *policies;
	struct collector *collector;
};

int templates_resolve(struct templates *templates, const char *org_id, const struct scope *scope,
		      const struct template_ref *ref, struct template *template,
		      struct variant *variant, struct error *err);

int templates_resolve_tag(struct templates *templates, const char *template_id, const char *tag,
			  const char *hex_prefix, struct variant *variant, struct error *err);

/* The size of a sandbox of it. `asked` may have parts that are UNSET or 0. */
int templates_resolve_size(const struct template *template, const struct variant *variant,
			   const struct resources *asked, struct resources *size,
			   struct error *err);

/* Holds a template's image for a build. The caller owns `config`. */
int templates_hold_image(struct templates *templates, const struct caller *caller,
			 const struct template_ref *ref, struct cache_entry *entry, json_t **config,
			 struct error *err);

/* Whose template, and which. */
struct template_key {
	const struct caller *caller;
	bool is_shared;
	const char *name; /* or, of a template that exists, its id */
};

int templates_get(struct templates *templates, const struct template_key *key,
		  struct template *template, struct error *err);
int templates_list(struct templates *templates, const struct caller *caller,
		   const struct page *page, struct records *found,
		   struct error *err); /* that it may use */
int templates_list_with_inner(struct templates *templates, const struct caller *caller,
			      const struct page *page, struct records *found, struct error *err);

struct template_rights {
	bool is_usable; /* its name means this one */
	bool is_deletable;
};
int templates_rights(struct templates *templates, const struct caller *caller,
		     const struct template *template, struct template_rights *rights,
		     struct error *err);

int templates_visit_variants(struct templates *templates, const struct template *template,
			     void (*visit)(void *context, const struct variant *,
					   const struct strings *tags),
			     void *context, struct error *err);

/* What is NULL or UNSET stays as it is. */
struct template_settings {
	const char *description;
	json_t *network_policy;
	struct resources size;
};

int templates_create(struct templates *templates, const struct template_key *key,
		     const struct template_settings *settings, struct error *err);
int templates_update(struct templates *templates, const struct template_key *key,
		     const struct template_settings *settings, struct error *err);

/* What sandboxes and snapshots still use goes when they do. */
int templates_delete(struct templates *templates, const struct template_key *key,
		     struct error *err);
int templates_untag(struct templates *templates, const struct template_key *key,
		    const struct template_ref *what, struct error *err);
int templates_prune(struct templates *templates, const struct caller *caller,
		    struct error *err); /* the untagged, and the cache */

int templates_tag(struct templates *templates, const struct template_key *key, const char *tag,
		  const struct template_ref *source, struct error *err);

int templates_check_writable(struct templates *templates, const struct template_key *key,
			     struct error *err);
/* Inside a transaction. It makes the template if need be, and settles the variant's digest. */
/* Whoever changes the key's templates holds this lock: the organisation's, or that of the shared.
 */
struct lock_name templates_lock_name(const struct template_key *key);

int templates_publish(struct templates *templates, const struct template_key *key,
		      const char *description, struct variant *variant, const json_t *tags,
		      struct error *err);
int templates_publish_seed(struct templates *templates, const struct digest *image,
			   struct error *err);
