#include "store/tables/templates/templates.h"

#define VISIBLE "owner IN ($1, $2, $3, '" SHARED_OWNER "') "
/* No character of a scope sorts after the tilde. */
#define RELATED "(" VISIBLE "OR owner BETWEEN $4 AND $4 || '~') "

static const struct column template_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(template, id) },
	{ "owner", COLUMN_ARRAY, MEMBER(template, owner.text) },
	{ "name", COLUMN_ARRAY, MEMBER(template, name) },
	{ "description", COLUMN_TEXT, POINTER(template, description) },
	{ "network_policy", COLUMN_SEALED_JSON, POINTER(template, network_policy) },
	{ "vcpu", COLUMN_INT, MEMBER(template, size.vcpu) },
	{ "memory_mib", COLUMN_INT, MEMBER(template, size.memory_mib) },
	{ "disk_mib", COLUMN_INT, MEMBER(template, size.disk_mib) },
	{ "created_at", COLUMN_INT, MEMBER(template, created_at) },
	{ "updated_at", COLUMN_INT, MEMBER(template, updated_at) },
};
static const struct table templates = TABLE("templates", "template", template);

static const struct column variant_columns[] = {
	{ "digest", COLUMN_ARRAY, MEMBER(variant, digest.hex) },
	{ "image", COLUMN_ARRAY, MEMBER(variant, image.hex) },
	{ "config", COLUMN_JSON, POINTER(variant, config) },
	{ "snapshot_id", COLUMN_ARRAY, MEMBER(variant, snapshot_id) },
	{ "vcpu", COLUMN_INT, MEMBER(variant, size.vcpu) },
	{ "memory_mib", COLUMN_INT, MEMBER(variant, size.memory_mib) },
	{ "disk_mib", COLUMN_INT, MEMBER(variant, size.disk_mib) },
	{ "size_bytes", COLUMN_INT, MEMBER(variant, size_bytes) },
	{ "created_at", COLUMN_INT, MEMBER(variant, created_at) },
};
static const struct table variant_table = TABLE("variants", "tag or digest", variant);

struct owner owner_of(const char *org_id, const struct scope *scope)
{
	struct owner owner;
	text_print(owner.text, "%s/%s/%s", org_id, scope->project, scope->user);
	return owner;
}

struct scope owner_scope(const struct owner *owner)
{
	struct scope scope = { 0 };
	struct bytes rest = bytes_of_text(owner->text), org, project;
	if (!bytes_split_at(&rest, "/", &org) || !bytes_split_at(&rest, "/", &project))
		return scope;
	text_print(scope.project, "%.*s", (int)project.len, (const char *)project.at);
	text_print(scope.user, "%.*s", (int)rest.len, (const char *)rest.at);
	return scope;
}

bool owner_is_within(const struct owner *owner, const char *org_id, const struct scope *scope)
{
	struct scope inner = owner_scope(owner);
	return text_equal(owner->text, owner_of(org_id, &inner).text) &&
	       scope_contains(scope, &inner);
}

void template_clear(struct template *template)
{
	table_clear_record(&templates, template);
}

int template_put(struct db *db, const struct template *template, struct error *err)
{
	return table_put(db, &templates, template, err);
}

int template_find(struct db *db, const struct owner *owner, const char *name,
		  struct template *template, struct error *err)
{
	return table_find(db, &templates, "WHERE owner = $1 AND name = $2",
			  PARAMS(TEXT(owner->text), TEXT(name)), template, err);
}

int template_remove(struct db *db, const char *id, struct error *err)
{
	return db_execute(db, "DELETE FROM templates WHERE id = $1", PARAMS(TEXT(id)), err);
}

int template_count(struct db *db, const char *org_id, int64_t *count, struct error *err)
{
	return db_number(db, "SELECT count(*) FROM templates WHERE owner LIKE $1 || '/%'",
			 PARAMS(TEXT(org_id)), count, err);
}

struct owners {
	struct owner own, project, org;
};

static struct owners owners_around(const char *org_id, const struct scope *scope)
{
	struct scope project = *scope;
	project.user[0] = 0;
	return (struct owners){ owner_of(org_id, scope), owner_of(org_id, &project),
				owner_of(org_id, &(struct scope){ "", "" }) };
}

#define OWNERS(all) TEXT((all).own.text), TEXT((all).project.text), TEXT((all).org.text)

int template_find_visible(struct db *db, const char *org_id, const struct scope *scope,
			  const char *name, struct template *template, struct error *err)
{
	struct owners all = owners_around(org_id, scope);
	return table_find(db, &templates,
			  "WHERE " VISIBLE "AND name = $4 ORDER BY length(owner) DESC LIMIT 1",
			  PARAMS(OWNERS(all), TEXT(name)), template, err);
}

int template_list_visible(struct db *db, const char *org_id, const struct scope *scope,
			  const struct page *page, struct records *found, struct error *err)
{
	struct owners all = owners_around(org_id, scope);
	return table_list(db, &templates, "WHERE " VISIBLE "AND id > $4 ORDER BY id LIMIT $5",
			  PARAMS(OWNERS(all), TEXT(page->after), INT(page->limit)), found, err);
}

/* How the owners inside a scope begin. A user's scope has none inside it. */
static struct owner inner_prefix(const char *org_id, const struct scope *scope)
{
	struct owner prefix;
	if (scope->user[0])
		text_print(prefix.text, "%s/", owner_of(org_id, scope).text);
	else if (scope->project[0])
		text_print(prefix.text, "%s/%s/", org_id, scope->project);
	else
		text_print(prefix.text, "%s/", org_id);
	return prefix;
}

int template_find_related(struct db *db, const char *org_id, const struct scope *scope,
			  const char *id_or_name, struct template *template, struct error *err)
{
	struct owners all = owners_around(org_id, scope);
	struct owner inner = inner_prefix(org_id, scope);
	return table_find(db, &templates,
			  "WHERE " RELATED "AND $5 IN (id, name) ORDER BY id = $5 DESC, id LIMIT 1",
			  PARAMS(OWNERS(all), TEXT(inner.text), TEXT(id_or_name)), template, err);
}

int template_list_related(struct db *db, const char *org_id, const struct scope *scope,
			  const struct page *page, struct records *found, struct error *err)
{
	struct owners all = owners_around(org_id, scope);
	struct owner inner = inner_prefix(org_id, scope);
	return table_list(
		db, &templates, "WHERE " RELATED "AND id > $5 ORDER BY id LIMIT $6",
		PARAMS(OWNERS(all), TEXT(inner.text), TEXT(page->after), INT(page->limit)), found,
		err);
}

void variant_clear(struct variant *variant)
{
	table_clear_record(&variant_table, variant);
}

int variant_put(struct db *db, const struct variant *variant, struct error *err)
{
	return table_put(db, &variant_table, variant, err);
}

int variant_find(struct db *db, const char *digest, struct variant *variant, struct error *err)
{
	return table_find(db, &variant_table, "WHERE digest = $1", PARAMS(TEXT(digest)), variant,
			  err);
}

int variant_list(struct db *db, const char *template_id, struct records *variants,
		 struct error *err)
{
	return table_list(db, &variant_table,
			  "WHERE digest IN (SELECT digest FROM tags WHERE template_id = $1) "
			  "ORDER BY created_at DESC, digest",
			  PARAMS(TEXT(template_id)), variants, err);
}

struct lock_name image_lock_name(const char *digest)
{
	return lock_name("contents", digest);
}

int variant_hold(struct db *db, const char *digest, struct error *err)
{
	int64_t count;
	if (db_lock(db, image_lock_name(digest).text, LOCK_SHARED, err) < 0)
		return -1;
	if (db_number(db, "SELECT count(*) FROM variants WHERE digest = $1", PARAMS(TEXT(digest)),
		      &count, err) < 0)
		return -1;
	if (!count)
		return error_set(err, ERR_UNAVAILABLE, "the template has just changed; try again");
	return 0;
}

#define UNUSED                                                                              \
	"digest IN (SELECT digest FROM variants EXCEPT SELECT digest FROM tags) "           \
	"AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE template_digest = variants.digest) " \
	"AND NOT EXISTS (SELECT 1 FROM snapshots WHERE template_digest = variants.digest)"

static int remove_if_unused(struct db *db, const char *digest, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, image_lock_name(digest).text, err) < 0)
		return -1;
	if (db_execute(db, "DELETE FROM variants WHERE digest = $1 AND " UNUSED,
		       PARAMS(TEXT(digest)), err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int variant_purge(struct db *db, struct error *err)
{
	scoped(strings) unused = { 0 };
	if (db_texts(db, "SELECT digest FROM variants WHERE " UNUSED, NULL, &unused, err) < 0)
		return -1;
	for (size_t i = 0; i < unused.count; i++)
		if (remove_if_unused(db, unused.items[i], err) < 0)
			return -1;
	return 0;
}

int tag_put(struct db *db, const char *template_id, const char *tag, const char *digest,
	    struct error *err)
{
	return db_execute(db,
			  "INSERT INTO tags VALUES ($1, $2, $3) "
			  "ON CONFLICT (template_id, tag) DO UPDATE SET digest = $3",
			  PARAMS(TEXT(template_id), TEXT(tag), TEXT(digest)), err);
}

int tag_list(struct db *db, const char *template_id, const char *digest, struct strings *tags,
	     struct error *err)
{
	return db_texts(db,
			"SELECT tag FROM tags WHERE template_id = $1 AND digest = $2 "
			"AND tag NOT LIKE '@%' ORDER BY tag",
			PARAMS(TEXT(template_id), TEXT(digest)), tags, err);
}

int tag_count(struct db *db, const char *template_id, int64_t *count, struct error *err)
{
	return db_number(db, "SELECT count(*) FROM tags WHERE template_id = $1",
			 PARAMS(TEXT(template_id)), count, err);
}

int tag_resolve(struct db *db, const char *template_id, const char *tag, const char *hex_prefix,
		struct variant *variant, struct error *err)
{
	return table_find(db, &variant_table,
			  "WHERE digest IN (SELECT digest FROM tags WHERE template_id = $1 AND "
			  "(tag = $2 OR $2 = '' AND digest LIKE lower($3) || '%')) ORDER BY digest",
			  PARAMS(TEXT(template_id), TEXT(tag), TEXT(hex_prefix)), variant, err);
}

int tag_remove(struct db *db, const char *template_id, const char *tag, struct error *err)
{
	return db_execute(db, "DELETE FROM tags WHERE template_id = $1 AND tag = $2",
			  PARAMS(TEXT(template_id), TEXT(tag)), err);
}

int tag_remove_variant(struct db *db, const char *template_id, const char *digest,
		       struct error *err)
{
	return db_execute(db, "DELETE FROM tags WHERE template_id = $1 AND digest = $2",
			  PARAMS(TEXT(template_id), TEXT(digest)), err);
}

int tag_remove_untagged(struct db *db, const struct owner *owner, const char *name,
			struct error *err)
{
	return db_execute(db,
			  "DELETE FROM tags WHERE template_id IN "
			  "(SELECT id FROM templates WHERE owner = $1 AND $2 IN ('', name)) "
			  "AND NOT EXISTS (SELECT 1 FROM tags AS named "
			  "WHERE named.template_id = tags.template_id "
			  "AND named.digest = tags.digest AND named.tag NOT LIKE '@%')",
			  PARAMS(TEXT(owner->text), TEXT(name)), err);
}
