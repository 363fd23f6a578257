#include "control/templates/sharing.h"

static enum lookup find_namesake(struct db *db, const struct template *template,
				 struct template *shared, struct error *err)
{
	if (template_find(db, &(struct owner){ SHARED_OWNER }, template->name, shared, err) == 0)
		return LOOKUP_FOUND;
	return err->kind == ERR_NOT_FOUND ? LOOKUP_ABSENT : LOOKUP_FAILED;
}

static enum lookup find_common_variant(struct db *db, const struct template *template,
				       const struct template *shared, struct error *err)
{
	scoped(records) found = { 0 };
	if (variant_list(db, shared->id, &found, err) < 0)
		return LOOKUP_FAILED;
	const struct variant *variants = found.items;
	for (size_t i = 0; i < found.count; i++) {
		scoped(variant) own = { 0 };
		if (tag_resolve(db, template->id, "", variants[i].digest.hex, &own, err) == 0)
			return LOOKUP_FOUND;
		if (err->kind != ERR_NOT_FOUND)
			return LOOKUP_FAILED;
	}
	return LOOKUP_ABSENT;
}

static enum lookup find_copy(struct db *db, const struct template *template,
			     struct template *shared, struct error *err)
{
	enum lookup namesake = find_namesake(db, template, shared, err);
	if (namesake != LOOKUP_FOUND)
		return namesake;
	if (text_equal(shared->name, SEED_TEMPLATE))
		return LOOKUP_ABSENT;
	return find_common_variant(db, template, shared, err);
}

enum lookup sharing_find_copy(struct templates *templates, const struct template *template,
			      struct error *err)
{
	scoped(template) shared = { 0 };
	return find_copy(templates->db, template, &shared, err);
}

/* One change to a template's copy, in a transaction. */
struct change {
	struct transaction transaction;
	struct template own;
	struct template copy; /* its id is empty if there is none */
};

static void change_clear(struct change *change)
{
	transaction_clear(&change->transaction);
	template_clear(&change->own);
	template_clear(&change->copy);
}

static int change_begin(struct change *change, struct templates *templates,
			const struct caller *caller, const char *name, struct error *err)
{
	if (!caller->admin)
		return error_set(err, ERR_FORBIDDEN,
				 "only an admin key may change what every organisation sees");
	const struct template_key key = { caller, false, name };
	if (transaction_begin(&change->transaction, templates->db, DURABLE,
			      templates_lock_name(&key).text, err) < 0 ||
	    templates_get(templates, &key, &change->own, err) < 0)
		return -1;
	if (!owner_is_within(&change->own.owner, caller->org_id, &caller->scope))
		return error_set(err, ERR_FORBIDDEN, "%s belongs to a wider scope than this key's",
				 change->own.name);

	const struct template_key shared = { caller, true, name };
	if (db_lock(templates->db, templates_lock_name(&shared).text, LOCK_EXCLUSIVE, err) < 0)
		return -1;
	enum lookup copy = find_copy(templates->db, &change->own, &change->copy, err);
	if (copy == LOOKUP_FAILED)
		return -1;
	if (copy == LOOKUP_ABSENT && change->copy.id[0])
		return error_set(err, ERR_CONFLICT,
				 "another template is shared as %s; `airlock template rm --shared` "
				 "removes it",
				 change->own.name);
	return 0;
}

static int change_commit(struct change *change, struct templates *templates, struct error *err)
{
	if (transaction_commit(&change->transaction, err) < 0)
		return -1;
	collector_request(templates->collector);
	return 0;
}

static int put_copy(struct db *db, struct change *change, struct error *err)
{
	struct template *copy = &change->copy;
	if (!copy->id[0]) {
		*copy = (struct template){ .owner = { SHARED_OWNER },
					   .network_policy = json_object(),
					   .created_at = wall_ms() };
		text_copy(copy->id, id_new(TEMPLATE_PREFIX).text);
		text_copy(copy->name, change->own.name);
	}
	copy->size = change->own.size;
	copy->updated_at = wall_ms();
	return template_put(db, copy, err);
}

static int remove_variants(struct db *db, const struct template *template, struct error *err)
{
	scoped(records) found = { 0 };
	if (variant_list(db, template->id, &found, err) < 0)
		return -1;
	const struct variant *variants = found.items;
	for (size_t i = 0; i < found.count; i++)
		if (tag_remove_variant(db, template->id, variants[i].digest.hex, err) < 0)
			return -1;
	return 0;
}

/* Adds the number of the variant's tags to `copied`. */
static int copy_tags(struct db *db, const struct change *change, const char *digest, size_t *copied,
		     struct error *err)
{
	scoped(strings) tags = { 0 };
	if (tag_list(db, change->own.id, digest, &tags, err) < 0)
		return -1;
	*copied += tags.count;
	if (tags.count)
		strings_add(&tags, "@%s", digest);
	for (size_t i = 0; i < tags.count; i++)
		if (tag_put(db, change->copy.id, tags.items[i], digest, err) < 0)
			return -1;
	return 0;
}

static int copy_variants(struct db *db, const struct change *change, struct error *err)
{
	scoped(records) found = { 0 };
	if (variant_list(db, change->own.id, &found, err) < 0)
		return -1;
	const struct variant *variants = found.items;
	size_t copied = 0;
	for (size_t i = 0; i < found.count; i++)
		if (copy_tags(db, change, variants[i].digest.hex, &copied, err) < 0)
			return -1;
	if (!copied)
		return error_set(err, ERR_PRECONDITION, "%s has no tag to publish",
				 change->own.name);
	return 0;
}

int sharing_publish(struct templates *templates, const struct caller *caller, const char *name,
		    struct error *err)
{
	struct db *db = templates->db;
	scoped(change) change = { 0 };
	if (change_begin(&change, templates, caller, name, err) < 0 ||
	    put_copy(db, &change, err) < 0 || remove_variants(db, &change.copy, err) < 0 ||
	    copy_variants(db, &change, err) < 0)
		return -1;
	return change_commit(&change, templates, err);
}

int sharing_withdraw(struct templates *templates, const struct caller *caller, const char *name,
		     struct error *err)
{
	scoped(change) change = { 0 };
	if (change_begin(&change, templates, caller, name, err) < 0)
		return -1;
	if (!change.copy.id[0])
		return 0;
	if (template_remove(templates->db, change.copy.id, err) < 0)
		return -1;
	return change_commit(&change, templates, err);
}
