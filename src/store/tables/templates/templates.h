/* Templates: a name with its defaults, and tags that point to variants. A variant is what a sandbox
 * starts from, and stays for as long as a tag, a sandbox or a snapshot refers to it. */
#pragma once

#include "store/tables/sandboxes/sandboxes.h"

/* An organisation and a scope in it; or everybody. */
struct owner {
	char text[320];
};
#define SHARED_OWNER "shared"
struct owner owner_of(const char *org_id, const struct scope *scope);
struct scope owner_scope(const struct owner *owner); /* empty for everybody */
bool owner_is_within(const struct owner *owner, const char *org_id, const struct scope *scope);

#define TEMPLATE_PREFIX "tpl_"

struct template
{
	char id[ID_SIZE], name[256];
	struct owner owner;
	char *description;
	json_t *network_policy;
	struct resources size; /* 0 where it has no default */
	int64_t created_at, updated_at;
};

void template_clear(struct template *template);
int template_put(struct db *db, const struct template *template, struct error *err);
int template_find(struct db *db, const struct owner *owner, const char *name,
		  struct template *template, struct error *err);
int template_remove(struct db *db, const char *id, struct error *err);
int template_count(struct db *db, const char *org_id, int64_t *count, struct error *err);

/* A scope sees its own templates, those of the scopes around it, and the shared ones. Of several
 * with one name, the nearest wins. */
int template_find_visible(struct db *db, const char *org_id, const struct scope *scope,
			  const char *name, struct template *template, struct error *err);
int template_list_visible(struct db *db, const char *org_id, const struct scope *scope,
			  const struct page *page, struct records *found, struct error *err);

/* Related templates are those that the scope sees, and those of the scopes inside it. */
int template_find_related(struct db *db, const char *org_id, const struct scope *scope,
			  const char *id_or_name, struct template *template, struct error *err);
int template_list_related(struct db *db, const char *org_id, const struct scope *scope,
			  const struct page *page, struct records *found, struct error *err);

struct variant {
	struct digest digest, image;
	json_t *config;            /* env, user, workdir, shell, entrypoint, cmd, services */
	char snapshot_id[ID_SIZE]; /* with its services up, if it has any */
	struct resources size;     /* that it was built with; 0 where none was asked for */
	int64_t size_bytes, created_at;
};

void variant_clear(struct variant *variant);
int variant_put(struct db *db, const struct variant *variant, struct error *err);
int variant_find(struct db *db, const char *digest, struct variant *variant, struct error *err);
int variant_list(struct db *db, const char *template_id, struct records *variants,
		 struct error *err); /* newest first */
/* The lock of the image or the variant with that digest. Whoever comes to refer to it shares the
 * lock, and whoever removes it holds the lock alone. */
struct lock_name image_lock_name(const char *digest);
/* Keeps a variant that has been found from being purged before this transaction ends. */
int variant_hold(struct db *db, const char *digest, struct error *err);
/* It takes transactions of its own. */
int variant_purge(struct db *db, struct error *err);

/* A variant belongs to a template by the tag "@" and its digest, whatever other tags it has. */
int tag_put(struct db *db, const char *template_id, const char *tag, const char *digest,
	    struct error *err);
int tag_list(struct db *db, const char *template_id, const char *digest, struct strings *tags,
	     struct error *err);
int tag_count(struct db *db, const char *template_id, int64_t *count, struct error *err);

/* Finds a variant by `tag`, or if that is empty by the start of the digest. */
int tag_resolve(struct db *db, const char *template_id, const char *tag, const char *hex_prefix,
		struct variant *variant, struct error *err);
int tag_remove(struct db *db, const char *template_id, const char *tag, struct error *err);
int tag_remove_variant(struct db *db, const char *template_id, const char *digest,
		       struct error *err);
int tag_remove_untagged(struct db *db, const struct owner *owner, const char *name,
			struct error *err); /* "" for any name */
