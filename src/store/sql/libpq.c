#include "store/sql/libpq.h"

#include <dlfcn.h>

struct libpq pq;

#define LIBPQ_SYMBOL(name) { "PQ" #name, (void **)&pq.name },

int libpq_load(struct error *err)
{
	static const struct {
		const char *name;
		void **address;
	} symbols[] = { LIBPQ_FUNCTIONS(LIBPQ_SYMBOL) };
	void *library = dlopen("libpq.so.5", RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return error_set(err, ERR_PRECONDITION,
				 "PostgreSQL needs libpq (Debian's libpq5): %s", dlerror());
	FOREACH(symbol, symbols) {
		void *address = dlsym(library, symbol->name);
		if (!address)
			return error_set(err, ERR_PRECONDITION,
					 "libpq 14 or newer is needed; this one lacks %s",
					 symbol->name);
		*symbol->address = address;
	}
	return 0;
}
