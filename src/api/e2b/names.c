#include "api/e2b/names.h"

#include "control/sandboxes/snapshots.h"
#include "store/tables/builds.h"

#define TAG_JOINT "__"

static void take_tag_as_build(const struct e2b_call *call, struct template_ref *ref)
{
	scoped(build_record) build = { 0 };
	bool is_known = build_find(call->services->db, path_of(BUILD_PREFIX "%s", ref->tag).text,
				   &build, &(struct error){ 0 }) == 0;
	text_copy(ref->hex_prefix,
		  is_known && build.digest.hex[0] ? build.digest.hex : id_digits(ref->tag).text);
	ref->tag[0] = 0;
}

int e2b_find_template(struct e2b_call *call, const char *name, struct path *reference,
		      struct template *template, struct variant *variant, struct error *err)
{
	struct template_ref ref;
	const struct caller *caller = &call->caller;
	if (template_ref_parse(strpbrk(name, ":@") ? name
						   : path_of("%.300s:" DEFAULT_TAG, name).text,
			       &ref, err) < 0)
		return error_set(err, ERR_NOT_FOUND, "template '%.200s' not found", name);
	int found = templates_resolve(call->services->templates, caller->org_id, &caller->scope,
				      &ref, template, variant, err);
	if (found < 0 && err->kind == ERR_NOT_FOUND &&
	    (template->id[0] ? strlen(id_digits(ref.tag).text) == ID_DIGITS
			     : text_equal(ref.name, BASE_TEMPLATE))) {
		if (template->id[0])
			take_tag_as_build(call, &ref);
		else
			text_copy(ref.name, SEED_TEMPLATE);
		found = templates_resolve(call->services->templates, caller->org_id, &caller->scope,
					  &ref, template, variant, err);
	}
	*reference = ref.tag[0] ? path_of("%s:%s", ref.name, ref.tag)
				: path_of("%s@sha256:%s", ref.name, ref.hex_prefix);
	if (found == 0 || err->kind != ERR_NOT_FOUND)
		return found;
	return error_set(err, ERR_NOT_FOUND, "template '%.200s' not found%s", name,
			 text_equal(name, "code-interpreter-v1")
				 ? "; build it with `airlock e2b-template code-interpreter-v1`"
				 : "");
}

struct path e2b_template_id(const struct sandbox *sandbox)
{
	struct path name =
		path_of("%.*s", (int)strcspn(sandbox->template, ":@"), sandbox->template);
	return text_equal(name.text, SEED_TEMPLATE) ? path_of(BASE_TEMPLATE) : name;
}

struct id e2b_build_id(const struct e2b_call *call, const struct variant *variant)
{
	scoped(build_record) build = { 0 };
	const char *hex = variant->digest.hex;
	struct id id;
	if (build_find_maker(call->services->db, call->caller.org_id, hex, &build,
			     &(struct error){ 0 }) == 0)
		text_copy(id.text, build.id + strlen(BUILD_PREFIX));
	else
		id_of_digits("", bytes_of(hex, ID_DIGITS), &id);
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
