#include "unit.h"

#include <string.h>

void fail_msg_of(const char *call, const char *text)
{
	fail_msg("%s: %s", call, text);
}

void expect_failure(int result, const struct error *err, enum error_kind kind, const char *words,
		    const char *call)
{
	if (result >= 0)
		fail_msg("%s did not fail", call);
	else if (err->kind != kind || !strstr(err->text, words))
		fail_msg("%s failed with kind %d: %s", call, err->kind, err->text);
}
