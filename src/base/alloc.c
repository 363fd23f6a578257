#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *or_die(void *memory)
{
	if (!memory) {
		fputs("airlock: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *xzalloc(size_t size)
{
	return or_die(calloc(1, size ? size : 1));
}

void *xrealloc(void *old, size_t size)
{
	return or_die(realloc(old, size ? size : 1));
}

char *xformat(const char *format, ...)
{
	char *text;
	va_list args;
	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);
	return or_die(length < 0 ? NULL : text);
}

char *xstrdup(const char *text)
{
	return text ? or_die(strdup(text)) : NULL;
}
