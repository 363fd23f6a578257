#include "vmm/platform_name.h"

#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/text.h"
#include "vmm/cpu.h"
#include "vmm/vmm.h"

#define KERNEL_MARK " linux-"

/* Only the first two numbers count, since stable releases keep what KVM offers. */
static int series_length(const char *release)
{
	size_t major = strspn(release, DIGITS);
	if (release[major] != '.')
		return (int)major;
	return (int)(major + 1 + strspn(release + major + 1, DIGITS));
}

void platform_print(char *name, size_t size, const char *vmm, const char *accelerator,
		    const char *cpu)
{
	const struct vmm_driver *driver = vmm_driver_named(vmm);
	struct utsname host;
	if (!driver || !driver->depends_on_kernel || uname(&host) < 0) {
		text_format(name, size, "%s %s %s", vmm, accelerator, cpu);
		return;
	}
	text_format(name, size, "%s %s %s" KERNEL_MARK "%.*s", vmm, accelerator, cpu,
		    series_length(host.release), host.release);
}

/* Cuts the kernel off the name, and returns it, or "". */
static const char *split_kernel(char *name)
{
	char *mark = strstr(name, KERNEL_MARK);
	if (!mark)
		return "";
	*mark = 0;
	return mark + strlen(KERNEL_MARK);
}

bool platform_fits(const char *saved, const char *here)
{
	if (!here)
		return false;
	auto_free char *needed = xstrdup(saved), *offered = xstrdup(here);
	const char *needed_kernel = split_kernel(needed);
	const char *offered_kernel = split_kernel(offered);
	return cpu_identity_fits(needed, offered) && strverscmp(offered_kernel, needed_kernel) >= 0;
}
