/* The program openapi-document, which prints what a server sends as /openapi.json. */
#include <stdio.h>

#include "api/native/openapi.h"

int main(void)
{
	json_auto_t *document = openapi_document();
	return json_dumpf(document, stdout, JSON_INDENT(2)) < 0 || puts("") < 0;
}
