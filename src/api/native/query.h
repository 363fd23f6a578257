/* Checks and reads a request's query by the table of its route. */
#pragma once

#include "api/native/request.h"

/* Refuses a parameter that is repeated, or that the route does not take. */
int request_check_query_names(const struct request *request, struct error *err);

/* Reads the parameters that have a slot into the struct at `out`. Its texts last as long as the
 * request. Every refusal is ERR_INVALID and names the parameter. */
#define request_read_query(request, out, err) \
	request_read_query_as(request, (request)->route->query, out, sizeof(*(out)), err)
int request_read_query_as(struct request *request, const struct schema *schema, void *out,
			  size_t size, struct error *err);
