#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Builds the text aside, because an argument may be the old text. */
PRINTF(3, 0)
static void compose(struct error *err, const char *reason, const char *format, va_list args)
{
	char text[sizeof(err->text)];
	vsnprintf(text, sizeof(text), format, args);
	size_t used = strlen(text);
	if (reason)
		text_format(text + used, sizeof(text) - used, ": %s", reason);
	text_copy(err->text, text);
}

/* Resets everything but the text. */
static void classify(struct error *err, enum error_kind kind, int errnum)
{
	err->kind = kind;
	err->errnum = errnum;
	err->cause = NULL;
	err->retry_after_s = 0;
	err->is_transient = false;
	err->detail_count = 0;
}

void error_fill(struct error *err, enum error_kind kind, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	compose(err, NULL, format, args);
	va_end(args);
	classify(err, kind, 0);
}

void error_fill_errno(struct error *err, const char *format, ...)
{
	int number = errno;
	va_list args;
	va_start(args, format);
	compose(err, strerror(number), format, args);
	va_end(args);
	bool exhausted = number == ENOSPC || number == EDQUOT || number == EMFILE ||
			 number == ENFILE || number == ENOMEM;
	classify(err, exhausted ? ERR_CAPACITY : ERR_INTERNAL, number);
}

void error_prefix(struct error *err, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	compose(err, err->text, format, args);
	va_end(args);
}

void error_add_detail(struct error *err, const char *key, const char *format, ...)
{
	if (err->detail_count == COUNT(err->details))
		return;
	struct error_detail *detail = &err->details[err->detail_count++];
	detail->key = key;
	va_list args;
	va_start(args, format);
	vsnprintf(detail->value, sizeof(detail->value), format, args);
	va_end(args);
}

void error_rekind(struct error *err, enum error_kind kind)
{
	err->kind = kind;
}
