/* Reads multipart/form-data (RFC 7578) part by part, holding little more than one piece. */
#pragma once

#include "base/flow.h"

struct multipart {
	struct byte_source body;
	char delimiter[80];
	struct buffer in;
	size_t consumed;
	bool is_in_part;

	struct buffer name, file_name; /* of the current part */
};

int multipart_open(struct multipart *form, const char *content_type, struct byte_source body,
		   struct error *err);
void multipart_clear(struct multipart *form);

/* Skips what is left of the current part, and reads the head of the next. */
enum multipart_result { MULTIPART_FAILED = -1, MULTIPART_ENDED, MULTIPART_PART };
enum multipart_result multipart_next(struct multipart *form, struct error *err);
struct byte_source multipart_contents(struct multipart *form);
