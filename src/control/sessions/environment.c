#include "control/sessions/environment.h"

int environment_add(struct egress_contexts *egress, const struct sandbox *sandbox,
		    const struct variant *variant, struct strings *env, struct error *err)
{
	json_add_variables(json_object_get(variant->config, "env"), env);
	json_add_variables(sandbox->env, env);
	return egress_contexts_add_placeholders(egress, sandbox->id, env, err);
}

int environment_add_by_id(struct db *db, struct egress_contexts *egress, const char *sandbox_id,
			  struct strings *env, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	scoped(variant) variant = { 0 };
	if (sandbox_find(db, sandbox_id, &sandbox, err) < 0)
		return -1;
	if (variant_find(db, sandbox.template_digest.hex, &variant, err) < 0)
		return -1;
	return environment_add(egress, &sandbox, &variant, env, err);
}
