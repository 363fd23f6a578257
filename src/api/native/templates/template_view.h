/* How a template and its variants appear in replies. */
#pragma once

#include "api/native/request.h"
#include "control/templates/templates.h"
#include "schema/schema.h"

extern const struct schema template_schema;

json_t *template_view(struct request *request, const struct template *template, struct error *err);
