#include "control/templates/templates.h"

#include "base/alloc.h"
#include "base/file.h"
#include "control/common/limits.h"

#define TEMPLATES_PER_ORG 1000
#define TAGS_MAX 1000 /* and variants, per template */

int templates_resolve(struct templates *templates, const char *org_id, const struct scope *scope,
		      const struct template_ref *ref, struct template *template,
		      struct variant *variant, struct error *err)
{
	if (template_find_visible(templates->db, org_id, scope, ref->name, template, err) < 0)
		return -1;
	return templates_resolve_tag(templates, template->id, ref->tag, ref->hex_prefix, variant,
				     err);
}

static const char *alias_of(const char *tag)
{
	if (text_equal(tag, LATEST_TAG))
		return DEFAULT_TAG;
	if (text_equal(tag, DEFAULT_TAG))
		return LATEST_TAG;
	return NULL;
}

int templates_resolve_tag(struct templates *templates, const char *template_id, const char *tag,
			  const char *hex_prefix, struct variant *variant, struct error *err)
{
	const char *other = alias_of(tag);
	if (tag_resolve(templates->db, template_id, tag, hex_prefix, variant, err) == 0)
		return 0;
	if (!other || err->kind != ERR_NOT_FOUND)
		return -1;
	return tag_resolve(templates->db, template_id, other, "", variant, err);
}

/* A variant whose services are running has only the size that they were started in. */
int templates_resolve_size(const struct template *template, const struct variant *variant,
			   const struct resources *asked, struct resources *size, struct error *err)
{
	struct resources usual = resources_over(&template->size, &variant->size);
	struct resources wished = resources_over(asked, &usual);
	*size = variant->snapshot_id[0] ? variant->size : resources_or_default(&wished);
	if (resources_agree(asked, size))
		return 0;
	return error_field(err, "resources",
			   "this template's services were started with %d vCPU, %d MiB and a %d "
			   "MiB disk; build it again for another size",
			   (int)variant->size.vcpu, (int)variant->size.memory_mib,
			   (int)variant->size.disk_mib);
}

int templates_hold_image(struct templates *templates, const struct caller *caller,
			 const struct template_ref *ref, struct cache_entry *entry, json_t **config,
			 struct error *err)
{
	scoped(transaction) transaction = { 0 };
	scoped(template) template = { 0 };
	scoped(variant) variant = { 0 };
	if (transaction_begin(&transaction, templates->db, LAZY,
			      lock_name("pins", entry->owner.text).text, err) < 0 ||
	    templates_resolve(templates, caller->org_id, &caller->scope, ref, &template, &variant,
			      err) < 0)
		return -1;
	if (variant_hold(templates->db, variant.digest.hex, err) < 0)
		return -1;
	entry->image = variant.image;
	entry->is_transient = true;
	entry->used_at = wall_ms();
	*config = json_incref(variant.config);
	if (images_pin(templates->db, entry, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

struct lock_name templates_lock_name(const struct template_key *key)
{
	return lock_name("templates", key->is_shared ? SHARED_OWNER : key->caller->org_id);
}

static struct owner owner_of_key(const struct template_key *key)
{
	if (key->is_shared)
		return (struct owner){ SHARED_OWNER };
	return owner_of(key->caller->org_id, &key->caller->scope);
}

static int find_own(struct templates *templates, const struct template_key *key,
		    struct template *template, struct error *err)
{
	struct owner owner = owner_of_key(key);
	return template_find(templates->db, &owner, key->name, template, err);
}

static bool is_shared(const struct template *template)
{
	return text_equal(template->owner.text, SHARED_OWNER);
}

static bool is_seed(const struct template *template)
{
	return is_shared(template) && text_equal(template->name, SEED_TEMPLATE);
}

/* A name never means an inner scope's template: a repeated delete would then reach a teammate's. */
int templates_get(struct templates *templates, const struct template_key *key,
		  struct template *template, struct error *err)
{
	const struct caller *caller = key->caller;
	scoped(template) related = { 0 };
	if (template_find_related(templates->db, caller->org_id, &caller->scope, key->name,
				  &related, err) < 0)
		return -1;
	if (text_equal(related.id, key->name) && (is_shared(&related) || !key->is_shared))
		return template_find(templates->db, &related.owner, related.name, template, err);
	if (key->is_shared)
		return find_own(templates, key, template, err);
	if (template_find_visible(templates->db, caller->org_id, &caller->scope, key->name,
				  template, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	return error_set(err, ERR_NOT_FOUND,
			 "no such template in this key's scope; one of a scope inside it goes by "
			 "its id, %s",
			 related.id);
}

int templates_list(struct templates *templates, const struct caller *caller,
		   const struct page *page, struct records *found, struct error *err)
{
	return template_list_visible(templates->db, caller->org_id, &caller->scope, page, found,
				     err);
}

int templates_list_with_inner(struct templates *templates, const struct caller *caller,
			      const struct page *page, struct records *found, struct error *err)
{
	return template_list_related(templates->db, caller->org_id, &caller->scope, page, found,
				     err);
}

int templates_rights(struct templates *templates, const struct caller *caller,
		     const struct template *template, struct template_rights *rights,
		     struct error *err)
{
	scoped(template) nearest = { 0 };
	int found = template_find_visible(templates->db, caller->org_id, &caller->scope,
					  template->name, &nearest, err);
	if (found < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	rights->is_usable = text_equal(nearest.id, template->id);
	if (is_shared(template))
		rights->is_deletable = caller->admin && !is_seed(template);
	else
		rights->is_deletable =
			owner_is_within(&template->owner, caller->org_id, &caller->scope);
	return 0;
}

int templates_visit_variants(struct templates *templates, const struct template *template,
			     void (*visit)(void *context, const struct variant *,
					   const struct strings *tags),
			     void *context, struct error *err)
{
	scoped(records) variants = { 0 };
	if (variant_list(templates->db, template->id, &variants, err) < 0)
		return -1;
	for (size_t i = 0; i < variants.count; i++) {
		const struct variant *variant = (struct variant *)variants.items + i;
		scoped(strings) tags = { 0 };
		if (tag_list(templates->db, template->id, variant->digest.hex, &tags, err) < 0)
			return -1;
		visit(context, variant, &tags);
	}
	return 0;
}

/* One change to a template, in a transaction. */
struct edit {
	struct templates *templates;
	struct transaction transaction;
	struct template template;
};

static void edit_clear(struct edit *edit)
{
	transaction_clear(&edit->transaction);
	template_clear(&edit->template);
}

static int edit_begin(struct edit *edit, const struct template_key *key, struct error *err)
{
	if (transaction_begin(&edit->transaction, edit->templates->db, DURABLE,
			      templates_lock_name(key).text, err) < 0 ||
	    templates_get(edit->templates, key, &edit->template, err) < 0)
		return -1;
	const struct template *template = &edit->template;
	if (key->is_shared ||
	    owner_is_within(&template->owner, key->caller->org_id, &key->caller->scope))
		return 0;
	if (is_shared(template))
		return error_set(err, ERR_FORBIDDEN,
				 "%s is shared: change it under /admin, or with --shared",
				 template->name);
	return error_set(err, ERR_FORBIDDEN, "%s belongs to a wider scope than this key's",
			 template->name);
}

static int edit_commit(struct edit *edit, struct error *err)
{
	if (transaction_commit(&edit->transaction, err) < 0)
		return -1;
	collector_request(edit->templates->collector);
	return 0;
}

static int refuse_seed(const struct template *template, struct error *err)
{
	if (!is_seed(template))
		return 0;
	return error_set(err, ERR_CONFLICT, "the shared " SEED_TEMPLATE " is the server's own");
}

static int find_or_draft(struct templates *templates, const struct template_key *key,
			 struct template *template, struct error *err)
{
	int64_t count = 0;
	if (find_own(templates, key, template, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	if (!key->is_shared && template_count(templates->db, key->caller->org_id, &count, err) < 0)
		return -1;
	if (id_valid(key->name, TEMPLATE_PREFIX))
		return error_field(err, "name", "%s is an id; give the template's name", key->name);
	if (count >= TEMPLATES_PER_ORG)
		return error_set(err, ERR_CONFLICT, "an organisation may keep %d templates",
				 TEMPLATES_PER_ORG);
	*template = (struct template){ .owner = owner_of_key(key),
				       .network_policy = json_object(),
				       .created_at = wall_ms() };
	text_copy(template->id, id_new(TEMPLATE_PREFIX).text);
	text_copy(template->name, key->name);
	return 0;
}

static int check_room_for_variant(struct db *db, const struct template *template, struct error *err)
{
	int64_t count;
	if (tag_count(db, template->id, &count, err) < 0)
		return -1;
	if (count >= TAGS_MAX)
		return error_set(err, ERR_CONFLICT,
				 "%s has %d tags and variants; delete or prune some",
				 template->name, TAGS_MAX);
	return 0;
}

int templates_check_writable(struct templates *templates, const struct template_key *key,
			     struct error *err)
{
	scoped(template) template = { 0 };
	if (find_or_draft(templates, key, &template, err) < 0 || refuse_seed(&template, err) < 0)
		return -1;
	return check_room_for_variant(templates->db, &template, err);
}

static int apply_settings(struct templates *templates, struct template *template,
			  const struct template_settings *settings, struct error *err)
{
	if (schema_check_text(&description_schema, "description", settings->description, err) < 0 ||
	    check_resources(&settings->size, err) < 0)
		return -1;
	json_auto_t *policy =
		policies_with_values(settings->network_policy, template->network_policy);
	if (policy && policies_check(templates->policies, NULL, policy, err) < 0)
		return -1;
	if (settings->description) {
		free(template->description);
		template->description = xstrdup(settings->description);
	}
	if (policy)
		json_replace(&template->network_policy, policy);
	template->size = resources_over(&settings->size, &template->size);
	template->updated_at = wall_ms();
	return template_put(templates->db, template, err);
}

int templates_create(struct templates *templates, const struct template_key *key,
		     const struct template_settings *settings, struct error *err)
{
	scoped(edit) edit = { templates };
	if (template_check_name(key->name, NULL, err) < 0 ||
	    transaction_begin(&edit.transaction, templates->db, DURABLE,
			      templates_lock_name(key).text, err) < 0 ||
	    find_or_draft(templates, key, &edit.template, err) < 0)
		return -1;
	if (edit.template.updated_at)
		return error_set(err, ERR_CONFLICT, "there is a template %s already", key->name);
	if (apply_settings(templates, &edit.template, settings, err) < 0)
		return -1;
	return edit_commit(&edit, err);
}

int templates_update(struct templates *templates, const struct template_key *key,
		     const struct template_settings *settings, struct error *err)
{
	scoped(edit) edit = { templates };
	if (edit_begin(&edit, key, err) < 0 ||
	    apply_settings(templates, &edit.template, settings, err) < 0)
		return -1;
	return edit_commit(&edit, err);
}

int templates_delete(struct templates *templates, const struct template_key *key, struct error *err)
{
	scoped(edit) edit = { templates };
	if (edit_begin(&edit, key, err) < 0 || refuse_seed(&edit.template, err) < 0 ||
	    template_remove(templates->db, edit.template.id, err) < 0)
		return -1;
	return edit_commit(&edit, err);
}

int templates_untag(struct templates *templates, const struct template_key *key,
		    const struct template_ref *what, struct error *err)
{
	scoped(edit) edit = { templates };
	scoped(variant) variant = { 0 };
	const char *id = edit.template.id;
	if (edit_begin(&edit, key, err) < 0 || refuse_seed(&edit.template, err) < 0 ||
	    tag_resolve(templates->db, id, what->tag, what->hex_prefix, &variant, err) < 0)
		return -1;
	if (what->tag[0] && tag_remove(templates->db, id, what->tag, err) < 0)
		return -1;
	if (!what->tag[0] && tag_remove_variant(templates->db, id, variant.digest.hex, err) < 0)
		return -1;
	return edit_commit(&edit, err);
}

int templates_prune(struct templates *templates, const struct caller *caller, struct error *err)
{
	scoped(edit) edit = { templates };
	struct owner owner = owner_of(caller->org_id, &caller->scope);
	if (transaction_begin(&edit.transaction, templates->db, DURABLE,
			      templates_lock_name(&(struct template_key){ caller }).text,
			      err) < 0 ||
	    tag_remove_untagged(templates->db, &owner, "", err) < 0 ||
	    cache_release_all(templates->db, &owner, err) < 0 ||
	    (caller->admin &&
	     cache_release_all(templates->db, &(struct owner){ SHARED_OWNER }, err) < 0))
		return -1;
	return edit_commit(&edit, err);
}

static int add_variant(struct templates *templates, const struct template_key *key,
		       const char *description, const struct digest *digest, const json_t *tags,
		       struct error *err)
{
	scoped(template) template = { 0 };
	if (find_or_draft(templates, key, &template, err) < 0 ||
	    check_room_for_variant(templates->db, &template, err) < 0 ||
	    apply_settings(
		    templates, &template,
		    &(struct template_settings){ description, NULL, { UNSET, UNSET, UNSET } },
		    err) < 0 ||
	    tag_put(templates->db, template.id, path_of("@%s", digest->hex).text, digest->hex,
		    err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(tags); i++)
		if (tag_put(templates->db, template.id, json_string_value(json_array_get(tags, i)),
			    digest->hex, err) < 0)
			return -1;
	return 0;
}

int templates_tag(struct templates *templates, const struct template_key *key, const char *tag,
		  const struct template_ref *source, struct error *err)
{
	scoped(edit) edit = { templates };
	scoped(variant) variant = { 0 };
	json_auto_t *tags = json_pack("[o]", json_text_or_null(tag));
	if (template_check_name(key->name, tags, err) < 0 ||
	    transaction_begin(&edit.transaction, templates->db, DURABLE,
			      templates_lock_name(key).text, err) < 0 ||
	    templates_check_writable(templates, key, err) < 0 ||
	    templates_resolve(templates, key->caller->org_id, &key->caller->scope, source,
			      &edit.template, &variant, err) < 0)
		return -1;
	if (variant_hold(templates->db, variant.digest.hex, err) < 0 ||
	    add_variant(templates, key, NULL, &variant.digest, tags, err) < 0)
		return -1;
	return edit_commit(&edit, err);
}

/* With nothing to add to its image, it has the image's digest. */
static struct digest digest_of_variant(const struct variant *variant)
{
	const struct resources *size = &variant->size;
	if (!json_object_size(variant->config) && !size->vcpu && !size->memory_mib &&
	    !size->disk_mib)
		return variant->image;
	return digest_of_json(json_pack("[sOs III]", variant->image.hex, variant->config,
					variant->snapshot_id, (json_int_t)size->vcpu,
					(json_int_t)size->memory_mib, (json_int_t)size->disk_mib));
}

int templates_publish(struct templates *templates, const struct template_key *key,
		      const char *description, struct variant *variant, const json_t *tags,
		      struct error *err)
{
	scoped(variant) known = { 0 };
	variant->digest = digest_of_variant(variant);
	variant->created_at = wall_ms();
	if (db_lock(templates->db, templates_lock_name(key).text, LOCK_EXCLUSIVE, err) < 0)
		return -1;
	if (db_lock(templates->db, image_lock_name(variant->digest.hex).text, LOCK_SHARED, err) < 0)
		return -1;
	if (variant_find(templates->db, variant->digest.hex, &known, err) == 0)
		variant->created_at = known.created_at;
	if (image_size(templates->db, variant->image.hex, &variant->size_bytes, err) < 0 ||
	    variant_put(templates->db, variant, err) < 0)
		return -1;
	return add_variant(templates, key, description, &variant->digest, tags, err);
}

int templates_publish_seed(struct templates *templates, const struct digest *image,
			   struct error *err)
{
	scoped(transaction) transaction = { 0 };
	scoped(variant) variant = { .image = *image, .config = json_object() };
	json_auto_t *tags = json_pack("[s]", LATEST_TAG);
	const struct template_key key = { NULL, true, SEED_TEMPLATE };
	if (transaction_begin(&transaction, templates->db, DURABLE, templates_lock_name(&key).text,
			      err) < 0 ||
	    templates_publish(templates, &key, NULL, &variant, tags, err) < 0 ||
	    tag_remove_untagged(templates->db, &(struct owner){ SHARED_OWNER }, SEED_TEMPLATE,
				err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return -1;
	return variant_purge(templates->db, err);
}
