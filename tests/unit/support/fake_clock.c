#include "fake_clock.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S 1000000000

static _Atomic int64_t *ahead_ns;

void fake_clock_reset(void)
{
	if (!ahead_ns)
		ahead_ns = mmap(NULL, sizeof(*ahead_ns), PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (ahead_ns == MAP_FAILED)
		abort();
	*ahead_ns = 0;
}

void fake_clock_advance(int64_t ms)
{
	*ahead_ns += ms * 1000000;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
int clock_gettime(clockid_t clock, struct timespec *now)
{
	if (syscall(SYS_clock_gettime, clock, now) < 0)
		return -1;
	int64_t ns = now->tv_nsec + (ahead_ns ? *ahead_ns : 0);
	now->tv_sec += ns / NS_PER_S;
	now->tv_nsec = ns % NS_PER_S;
	return 0;
}
