/* What the routes for files share: the link to the guest, and the Idempotency-Key. */
#pragma once

#include "api/native/request.h"
#include "control/sessions/guest_files.h"

int file_call_open(struct request *request, const char *user, struct file_link *link,
		   struct error *err);

/* For a request with a JSON body, as the user that it names. */
int file_call_open_for_body(struct request *request, struct file_link *link, struct error *err);

enum repetition { RUNS_AGAIN, RUNS_ONCE };
typedef int file_deed(struct file_link *link, void *context, struct error *err);

/* Runs it, unless its Idempotency-Key forbids that. */
int file_call_change(struct request *request, enum repetition repetition, file_deed *deed,
		     void *context, struct error *err);
