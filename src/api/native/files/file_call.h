/* What the routes for files share: the link to the guest or the volume, and the Idempotency-Key. */
#pragma once

#include "api/native/request.h"
#include "control/sessions/guest_files.h"

int file_call_open(struct request *request, const char *user, struct file_link *link,
		   struct error *err);

enum repetition { RUNS_AGAIN, RUNS_ONCE };
typedef int file_change_fn(struct file_link *link, void *context, struct error *err);

/* Makes the change, unless the request's Idempotency-Key shows that it has been made. */
int file_call_change(struct request *request, const char *user, enum repetition repetition,
		     file_change_fn *change, void *context, struct error *err);
