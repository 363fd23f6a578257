#include "control/sandboxes/space/storage_items.h"

#include "base/array.h"
#include "store/tables/sandboxes/stored.h"

struct listing {
	const struct caller *caller;
	struct storage_items *found;
	struct strings variants; /* of the templates that are listed */
};

static void listing_clear(struct listing *listing)
{
	strings_clear(&listing->variants);
}

static void add_item(struct storage_items *found, enum space_kind kind,
		     const struct stored_record *record)
{
	bool is_shared = text_equal(record->owner, SHARED_OWNER);
	int org_length = is_shared ? 0 : (int)strcspn(record->owner, "/");
	space_add_holder(&found->survey, kind);
	*array_add(found->items, found->count) = (struct storage_item){
		.id = xstrdup(record->id),
		.name = xstrdup(record->name),
		.state = xstrdup(record->state),
		.org_id = xformat("%.*s", org_length, record->owner),
	};
}

static void add_image_and_snapshot(struct storage_items *found, const struct stored_record *record,
				   bool is_pinned)
{
	space_add_part(&found->survey, PART_IMAGE, record->image, is_pinned);
	if (*record->snapshot_id)
		space_add_part(&found->survey, PART_SNAPSHOT, record->snapshot_id, is_pinned);
}

static struct owner owner_of_record(const struct stored_record *record)
{
	struct owner owner;
	text_copy(owner.text, record->owner);
	return owner;
}

static bool may_delete(const struct listing *listing, const struct stored_record *record)
{
	if (listing->found->survey.covers_host)
		return true;
	struct owner owner = owner_of_record(record);
	return owner_is_within(&owner, listing->caller->org_id, &listing->caller->scope);
}

/* A scope also uses the shared templates, and those of the scopes around it. */
static bool may_use(const struct listing *listing, const struct stored_record *template)
{
	struct owner owner = owner_of_record(template);
	struct scope around = owner_scope(&owner);
	return scope_contains(&around, &listing->caller->scope);
}

static void add_sandbox(void *context, const struct stored_record *record)
{
	struct listing *listing = context;
	add_item(listing->found, SPACE_SANDBOXES, record);
	space_add_part(&listing->found->survey, PART_MACHINE, record->id, false);
}

static void add_snapshot(void *context, const struct stored_record *record)
{
	struct listing *listing = context;
	add_item(listing->found, SPACE_SNAPSHOTS, record);
	space_add_part(&listing->found->survey, PART_SNAPSHOT, record->id, false);
}

/* A sandbox's checkpoints go together, so they are one item. */
static void add_checkpoint(void *context, const struct stored_record *record)
{
	struct storage_items *found = ((struct listing *)context)->found;
	const struct storage_item *last = found->count ? &found->items[found->count - 1] : NULL;
	if (!last || !text_equal(last->id, record->id) || !text_equal(last->state, record->state))
		add_item(found, SPACE_SNAPSHOTS, record);
	space_add_part(&found->survey, PART_SNAPSHOT, record->snapshot_id, false);
}

/* A template that the caller cannot delete is pinned, so that its figures do not tell whether
 * others use it. */
static void add_template_variant(void *context, const struct stored_record *record)
{
	struct listing *listing = context;
	struct storage_items *found = listing->found;
	bool is_own = may_delete(listing, record);
	if (!is_own && !may_use(listing, record))
		return;
	if (!found->count || !text_equal(found->items[found->count - 1].id, record->id))
		add_item(found, SPACE_TEMPLATES, record);
	add_image_and_snapshot(found, record, record->is_in_use || !is_own);
	strings_add(&listing->variants, "%s", record->variant);
}

static void add_variant_if_deleted(void *context, const struct stored_record *record)
{
	struct listing *listing = context;
	if (strings_contain_sorted(&listing->variants, record->variant))
		return;
	auto_free char *id = xformat("sha256:%s", record->variant);
	struct stored_record deleted = *record;
	deleted.id = id;
	deleted.state = "deleted";
	add_item(listing->found, SPACE_TEMPLATES, &deleted);
	add_image_and_snapshot(listing->found, record, true);
}

static void add_cache_entry(void *context, const struct stored_record *record)
{
	struct listing *listing = context;
	if (!may_delete(listing, record))
		return;
	auto_free char *id = xformat("sha256:%s", record->id);
	struct stored_record entry = *record;
	entry.id = id;
	add_item(listing->found, SPACE_BUILD_CACHE, &entry);
	add_image_and_snapshot(listing->found, record, false);
}

/* The snapshots come last, as they are the likeliest to use up a survey's time. */
int storage_items_list(struct db *db, const struct caller *caller, struct storage_items *found,
		       struct error *err)
{
	static const struct {
		int (*list)(struct db *, const struct stored_query *, struct error *);
		void (*add)(void *, const struct stored_record *);
	} steps[] = {
		{ stored_sandboxes, add_sandbox },
		{ stored_templates, add_template_variant },
		{ stored_variants_in_use, add_variant_if_deleted },
		{ stored_cache_entries, add_cache_entry },
		{ stored_snapshots, add_snapshot },
		{ stored_checkpoints, add_checkpoint },
	};
	static const struct scope whole;
	scoped(listing) listing = { caller, found };
	struct stored_query query = {
		.org_id = found->survey.covers_host ? "" : caller->org_id,
		.scope = found->survey.covers_host ? &whole : &caller->scope,
		.with_admin_only = caller->admin,
		.context = &listing,
	};
	FOREACH(step, steps) {
		query.visit = step->add;
		if (step->list(db, &query, err) < 0)
			return -1;
		strings_sort(&listing.variants);
	}
	return 0;
}

void storage_items_clear(struct storage_items *found)
{
	for (size_t i = 0; i < found->count; i++) {
		free(found->items[i].id);
		free(found->items[i].name);
		free(found->items[i].state);
		free(found->items[i].org_id);
	}
	free(found->items);
	space_survey_clear(&found->survey);
	*found = (struct storage_items){ 0 };
}
