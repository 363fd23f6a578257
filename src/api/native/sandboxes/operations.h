/* Operations, as the replies to changes and on their own route. */
#pragma once

#include "api/native/route.h"
#include "store/tables/sandboxes/operations.h"

extern const struct schema accepted_schema, volume_operation_schema;

/* Parts of the row of a route that answers with reply_accepted. */
#define REPLY_ACCEPTED REPLY(202, "The operation is queued, and stored durably.", &accepted_schema)
#define STARTS_OPERATION HEADERS(IDEMPOTENCY_KEY, PREFER_WAIT), REPLY_ACCEPTED

/* A volume's operation is over when it is answered. */
int reply_volume_operation(struct request *request, const struct operation *operation);

/* The 202, after any wait that was asked for. `children` is NULL but for a fork. */
int reply_accepted(struct request *request, const struct operation *accepted, json_t *children,
		   struct error *err);
/* Likewise, with the members of `more`, which may be NULL. */
int reply_accepted_with(struct request *request, const struct operation *accepted, json_t *more,
			struct error *err);
