/* Generates the OpenAPI document from the tables of routes. */
#pragma once

#include "base/json.h"

json_t *openapi_document(void); /* the caller's */
