#include "base/interface.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "base/file.h"

static int set_address(int control, const char *name, unsigned long what, const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { inet_addr(text) } };
	struct ifreq request = { 0 };
	text_copy(request.ifr_name, name);
	memcpy(&request.ifr_addr, &address, sizeof(address));
	return ioctl(control, what, &request);
}

int interface_up(const char *name, const char *address, const char *netmask, struct error *err)
{
	auto_fd int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (control < 0)
		return error_sys(err, "set up %s", name);
	if (address) {
		/* The link is IPv4 only. The file is absent where the kernel has no IPv6. */
		struct path ipv6 = path_of("/proc/sys/net/ipv6/conf/%s/disable_ipv6", name);
		if (file_exists(AT_FDCWD, ipv6.text) && file_set(AT_FDCWD, ipv6.text, err, "1") < 0)
			return -1;
		if (set_address(control, name, SIOCSIFADDR, address) < 0 ||
		    set_address(control, name, SIOCSIFNETMASK, netmask) < 0)
			return error_sys(err, "give %s an address", name);
	}
	struct ifreq request = { .ifr_flags = IFF_UP };
	text_copy(request.ifr_name, name);
	if (ioctl(control, SIOCSIFFLAGS, &request) < 0)
		return error_sys(err, "bring up %s", name);
	return 0;
}
