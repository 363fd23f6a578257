/* How the API shows the steps of a history. */
#pragma once

#include "control/history/histories.h"
#include "schema/schema.h"

extern const struct schema step_schema, step_number_schema;

/* `page` has what is shown beside the step. */
json_t *step_view(const struct step *step, const struct step_page *page);
