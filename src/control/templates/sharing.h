/* Shares a template with every organisation, by giving its tagged variants to the shared template
 * of the same name. That is a copy: nothing that is built later reaches it, and neither does the
 * template's network policy. */
#pragma once

#include "base/lookup.h"
#include "control/templates/templates.h"

/* Whether the shared template of its name has one of its variants. */
enum lookup sharing_find_copy(struct templates *templates, const struct template *template,
			      struct error *err);

/* Both are for admin keys, and for a template that the caller may change. The first replaces the
 * variants of an earlier copy, and the second deletes the copy if there is one. */
int sharing_publish(struct templates *templates, const struct caller *caller, const char *name,
		    struct error *err);
int sharing_withdraw(struct templates *templates, const struct caller *caller, const char *name,
		     struct error *err);
