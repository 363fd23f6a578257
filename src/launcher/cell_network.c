#include "launcher/cell_network.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/ether.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/interface.h"
#include "wire/agent_protocol.h"
#include "wire/launcher_protocol.h"

/* The MAC address is fixed because a restored guest remembers it. */
static int create_tap(uid_t vmm, struct error *err)
{
	struct ifreq tap = {
		.ifr_name = CELL_TAP,
		.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR,
	};
	struct ifreq mac = { .ifr_name = CELL_TAP, .ifr_hwaddr.sa_family = ARPHRD_ETHER };
	memcpy(mac.ifr_hwaddr.sa_data, ether_aton(CELL_TAP_MAC), ETH_ALEN);
	auto_fd int tun = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	if (tun < 0 || ioctl(tun, TUNSETIFF, &tap) < 0)
		return error_sys(err, "create a tap with /dev/net/tun");
	if (ioctl(tun, TUNSETOWNER, vmm) < 0 || ioctl(tun, SIOCSIFHWADDR, &mac) < 0 ||
	    ioctl(tun, TUNSETPERSIST, 1) < 0)
		return error_sys(err, "create a tap with /dev/net/tun");
	return 0;
}

/* Every address is local here: a packet goes to one of the gateway's sockets, or nowhere. */
static int add_local_default_route(struct error *err)
{
	_Alignas(struct nlmsghdr) char space[512] = { 0 };
	struct nlmsghdr *message = mnl_nlmsg_put_header(space);
	message->nlmsg_type = RTM_NEWROUTE;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE | NLM_F_ACK;
	*(struct rtmsg *)mnl_nlmsg_put_extra_header(message, sizeof(struct rtmsg)) = (struct rtmsg){
		.rtm_family = AF_INET,
		.rtm_table = RT_TABLE_MAIN,
		.rtm_protocol = RTPROT_STATIC,
		.rtm_scope = RT_SCOPE_HOST,
		.rtm_type = RTN_LOCAL,
	};
	mnl_attr_put_u32(message, RTA_OIF, if_nametoindex("lo"));

	auto_fd int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (kernel < 0 || send(kernel, message, message->nlmsg_len, 0) <= 0)
		return error_sys(err, "add a route");
	ssize_t n = recv(kernel, space, sizeof(space), 0);
	if (n <= 0 || mnl_cb_run(space, (size_t)n, 0, 0, NULL, NULL) < 0)
		return error_sys(err, "add a route");
	return 0;
}

int cell_network_build(uid_t vmm, struct error *err)
{
	if (create_tap(vmm, err) < 0)
		return -1;
	if (interface_up("lo", NULL, NULL, err) < 0)
		return -1;
	if (interface_up(CELL_TAP, GUEST_ROUTER, GUEST_NETMASK, err) < 0)
		return -1;
	/* Under a rate limit for ICMP, only a few QUIC attempts a second are rejected, and the
	 * others time out. */
	struct error ignored; /* in some containers /proc/sys is read-only */
	file_set(AT_FDCWD, "/proc/sys/net/ipv4/icmp_ratemask", &ignored, "0");
	return add_local_default_route(err);
}
