/* The head or the trailers of a message, whichever version of HTTP carried it. */
#pragma once

#include "http/h1.h"

/* Zero is the empty envelope. Every name and value in an envelope is valid in HTTP/1.1. */
struct envelope {
	struct h1_head head;   /* its method, target or status, and its fields */
	const char *authority; /* of a request */
	bool has_body;
	struct kept *kept; /* the copies that envelope_keep has made */
};

void envelope_clear(struct envelope *envelope);
/* Returns a copy of `text` that lasts until the envelope is cleared. */
char *envelope_keep(struct envelope *envelope, struct bytes text);

/* The name and the value must last as long as the envelope. */
int envelope_add(struct envelope *envelope, const char *name, const char *value, struct error *err);
int envelope_set(struct envelope *envelope, const char *name, const char *value, struct error *err);
struct h1_field *envelope_last(struct envelope *envelope); /* the one just added or set */
void envelope_remove(struct envelope *envelope, const char *name);
void envelope_remove_if(struct envelope *envelope, bool (*unwanted)(const char *name));

#define FOREACH_FIELD(field, envelope)                                            \
	for (typeof(&(envelope)->head.fields[0]) field = (envelope)->head.fields; \
	     field < (envelope)->head.fields + (envelope)->head.field_count; field++)
