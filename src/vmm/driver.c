#include "vmm/driver.h"

#include <errno.h>
#include <stdlib.h>

#include "base/fiber.h"
#include "net/socket.h"

#define RETRY_WAIT_MAX 100

int vm_wait_to_retry(const struct vm *vm, int64_t started, int64_t deadline, struct error *err)
{
	if (!vm_alive(vm))
		return error_set(err, ERR_UNAVAILABLE, "the VMM has exited");
	int64_t wait = 1 + (now_ms() - started) / 50;
	if (now_ms() >= deadline || !fiber_sleep(lesser(wait, RETRY_WAIT_MAX)))
		return error_set(err, ERR_TIMEOUT, "timed out");
	return 0;
}

static bool is_not_listening_yet(int errnum)
{
	return errnum == ENOENT || errnum == ECONNREFUSED || errnum == EAGAIN;
}

struct stream *vm_dial(const struct vm *vm, const char *name, int64_t deadline, struct error *err)
{
	for (int64_t started = now_ms();;) {
		struct stream *stream = unix_connect_at(vm->run_dir, name, err);
		if (stream)
			return stream;
		if (!is_not_listening_yet(err->errnum))
			return NULL;
		if (vm_wait_to_retry(vm, started, deadline, err) < 0)
			return NULL;
	}
}

unsigned version_after(const char *output, const char *prefix, char *version, size_t size)
{
	const char *at = text_after(output, prefix);
	if (!at)
		at = "";
	text_format(version, size, "%.*s", (int)strspn(at, DIGITS LETTERS ".-"), at);
	char *end;
	unsigned long major = strtoul(version, &end, 10);
	if (*end != '.')
		return 0;
	unsigned long minor = strtoul(end + 1, NULL, 10);
	return (unsigned)(major * 1000 + minor);
}
