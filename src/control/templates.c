#include "control/templates.h"

#include "control/private.h"

#define NAME_ALPHABET LETTERS DIGITS "._-"
#define LATEST "latest"

int template_ref_parse(const char *text, struct template_ref *ref, struct error *err)
{
	*ref = (struct template_ref){ 0 };
	size_t length = strspn(text, NAME_ALPHABET);
	const char *tag = text[length] ? text_after(text + length, ":") : LATEST;
	const char *hex = text_after(text + length, "@sha256:");
	bool named = length && text_print(ref->name, "%.*s", (int)length, text) &&
		     !text_equal(ref->name, ".") && !text_equal(ref->name, "..");
	if (named && text_made_of(tag, NAME_ALPHABET, 1, 128) && !strchr(".-", tag[0]))
		text_copy(ref->tag, tag);
	else if (named && text_made_of(hex, LOWER_HEX, 12, 64))
		text_copy(ref->hex_prefix, hex);
	else
		return error_field(err, "template",
				   "template must be NAME, NAME:TAG or NAME@sha256:HEX");
	return 0;
}

int templates_resolve(struct control *control, const struct template_ref *ref,
		      struct template *template, struct error *err)
{
	if (ref->tag[0])
		return template_find_by_tag(control->db, ref->name, ref->tag, template, err);
	return template_find_by_digest(control->db, ref->name, ref->hex_prefix, template, err);
}

int templates_publish(struct control *control, const char *name, const struct digest *image,
		      struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct template template = { .created_at = wall_ms() };
	text_copy(template.id, id_new("tpl_").text);
	text_copy(template.name, name);
	text_copy(template.tag, LATEST);
	if (transaction_begin(&transaction, control->db, DURABLE, err) < 0 ||
	    (template_find_by_tag(control->db, name, LATEST, &template, err) < 0 &&
	     err->kind != ERR_NOT_FOUND))
		return -1;
	template.digest = *image;
	if (template_put(control->db, &template, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}
