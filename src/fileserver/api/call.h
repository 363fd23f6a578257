/* One request of the API about a volume's files, and the verbs that serve it. */
#pragma once

#include "fileserver/api/records.h"

struct call {
	struct tree *tree;
	struct records *records;
	struct bytes request;
	const char *path;  /* as it was given */
	uint32_t uid, gid; /* of what is made. No rights are checked. */
};

/* Serves one verb, and sends all of its answer but the end. */
typedef int verb_handler(const struct call *call, struct error *err);

static inline bool call_has(const struct call *call, enum file_field field)
{
	return field_get(call->request, field).len;
}

static inline uint64_t call_number(const struct call *call, enum file_field field)
{
	return field_get_u64(call->request, field);
}
