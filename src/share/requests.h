/* Carries out a guest's requests on a share (wire/share_protocol.h). Every field is hostile. */
#pragma once

#include "share/open_files.h"

/* Adds the fields of the result to `result`. Returns -1 with errno set. */
int share_request_serve(struct open_files *files, unsigned type, struct bytes fields,
			struct buffer *result);

bool share_request_is_repeatable(unsigned type); /* with no further effect */
