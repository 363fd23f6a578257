#include "api/e2b/names.h"

#include "build/builds.h"
#include "control/sandboxes/snapshots.h"

#define TAG_JOINT "__"

bool e2b_parse_build_id(const char *text, struct id *id)
{
	return id_valid(text, "") && text_print(id->text, BUILD_PREFIX "%s", text);
}

static void take_tag_as_build(const struct e2b_call *call, struct template_ref *ref)
{
	struct digest made = builds_digest_made_by(call->services->builds,
						   path_of(BUILD_PREFIX "%s", ref->tag).text);
	text_copy(ref->hex_prefix, made.hex[0] ? made.hex : id_digits(ref->tag).text);
	ref->tag[0] = 0;
}

/* For a reference that has found nothing: gives it the other meaning that it may have, if any. */
static bool reinterpret(const struct e2b_call *call, const struct template *found,
			struct template_ref *ref)
{
	if (found->id[0] && strlen(id_digits(ref->tag).text) == ID_DIGITS) {
		take_tag_as_build(call, ref);
		return true;
	}
	if (!found->id[0] && text_equal(ref->name, BASE_TEMPLATE)) {
		text_copy(ref->name, SEED_TEMPLATE);
		return true;
	}
	return false;
}

int e2b_find_template(struct e2b_call *call, const char *name, struct path *reference,
		      struct template *template, struct variant *variant, struct error *err)
{
	struct templates *templates = call->services->templates;
	const struct caller *caller = &call->caller;
	struct path with_tag = path_of("%.300s:" DEFAULT_TAG, name);
	struct template_ref ref;
	if (template_ref_parse(strpbrk(name, ":@") ? name : with_tag.text, &ref, err) < 0)
		return error_set(err, ERR_NOT_FOUND, "template '%.200s' not found", name);

	int found = templates_resolve(templates, caller->org_id, &caller->scope, &ref, template,
				      variant, err);
	if (found < 0 && err->kind == ERR_NOT_FOUND && reinterpret(call, template, &ref))
		found = templates_resolve(templates, caller->org_id, &caller->scope, &ref, template,
					  variant, err);
	if (ref.tag[0])
		*reference = path_of("%s:%s", ref.name, ref.tag);
	else
		*reference = path_of("%s@sha256:%s", ref.name, ref.hex_prefix);
	if (found == 0 || err->kind != ERR_NOT_FOUND)
		return found;

	if (text_among(name, STRINGS("code-interpreter-v1", "desktop")))
		return error_set(err, ERR_NOT_FOUND,
				 "template '%s' not found; build it with `airlock e2b-template %s`",
				 name, name);
	return error_set(err, ERR_NOT_FOUND, "template '%.200s' not found", name);
}

struct path e2b_template_id(const struct sandbox *sandbox)
{
	struct path name =
		path_of("%.*s", (int)strcspn(sandbox->template, ":@"), sandbox->template);
	return text_equal(name.text, SEED_TEMPLATE) ? path_of(BASE_TEMPLATE) : name;
}

struct id e2b_build_id(const struct e2b_call *call, const struct variant *variant)
{
	struct id maker = builds_maker_of(call->services->builds, &call->caller, &variant->digest);
	struct id id;
	if (maker.text[0])
		text_copy(id.text, maker.text + strlen(BUILD_PREFIX));
	else
		id_of_digits("", bytes_of(variant->digest.hex, ID_DIGITS), &id);
	return id;
}

struct path e2b_snapshot_label(const char *name)
{
	int length = (int)strcspn(name, ":");
	bool has_own_tag = name[length] && !text_equal(name + length, ":" DEFAULT_TAG);
	if (has_own_tag)
		return path_of("%.*s" TAG_JOINT "%s", length, name, name + length + 1);
	return path_of("%.*s", length, name);
}

struct path e2b_snapshot_id(const struct snapshot *snapshot)
{
	const char *label = snapshot->label, *joint = strstr(label, TAG_JOINT);
	if (joint)
		return path_of("%.*s:%s", (int)(joint - label), label, joint + strlen(TAG_JOINT));
	return path_of("%s:" DEFAULT_TAG, *label ? label : id_digits(snapshot->id).text);
}

int e2b_find_snapshot(struct e2b_call *call, const char *name, struct snapshot *snapshot,
		      struct error *err)
{
	struct path label = e2b_snapshot_label(name);
	struct id id;
	return snapshots_get(call->services->sandboxes, &call->caller, "",
			     e2b_parse_id(label.text, "snap_", &id) ? id.text : label.text,
			     snapshot, err);
}
