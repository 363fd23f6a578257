#include "net/own_address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/rtnetlink.h>

#include "base/fd.h"

bool address_is_own(uint32_t address)
{
	struct {
		struct nlmsghdr header;
		union {
			struct rtmsg route;
			int error;
		};
		struct rtattr attribute;
		uint32_t address;
	} message = {
		.header = { sizeof(message), RTM_GETROUTE, NLM_F_REQUEST },
		.route = { .rtm_family = AF_INET, .rtm_dst_len = 32 },
		.attribute = { RTA_LENGTH(sizeof(address)), RTA_DST },
		.address = htonl(address),
	};
	auto_fd int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (kernel < 0 || send(kernel, &message, sizeof(message), 0) < 0 ||
	    recv(kernel, &message, sizeof(message), MSG_DONTWAIT) != sizeof(message))
		return true;
	if (message.header.nlmsg_type == NLMSG_ERROR)
		return message.error != -ENETUNREACH && message.error != -EHOSTUNREACH;
	return message.route.rtm_type != RTN_UNICAST;
}
