#include "agent/connections.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/fd.h"
#include "wire/agent_protocol.h"

#define OPEN_STATES (1 << TCP_ESTABLISHED | 1 << TCP_FIN_WAIT1 | 1 << TCP_FIN_WAIT2)

struct request {
	struct nlmsghdr header;
	struct inet_diag_req_v2 what;
};

static bool leads_outside(const struct inet_diag_msg *socket)
{
	/* An IPv4-mapped address has the IPv4 address in its last word. */
	size_t last = socket->idiag_family == AF_INET ? 0 : 3;
	in_addr_t own = inet_addr(GUEST_ADDRESS);
	return socket->id.idiag_src[last] == own && socket->id.idiag_dst[last] != own;
}

/* Destroys the outside connections in one batch of a dump. False once the dump has ended. */
static bool reset_batch(struct nlmsghdr *item, ssize_t size, struct request *destroy, int orders)
{
	for (; NLMSG_OK(item, size); item = NLMSG_NEXT(item, size)) {
		if (item->nlmsg_type != SOCK_DIAG_BY_FAMILY)
			return false;
		const struct inet_diag_msg *found = NLMSG_DATA(item);
		destroy->what.id = found->id;
		if (leads_outside(found))
			send(orders, destroy, sizeof(*destroy), 0);
	}
	return true;
}

static void reset_family(uint8_t family)
{
	auto_fd int list = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	auto_fd int orders = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (list < 0 || orders < 0)
		return;
	struct request dump = {
		{ sizeof(dump), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP },
		{ family, IPPROTO_TCP, .idiag_states = OPEN_STATES },
	};
	if (send(list, &dump, sizeof(dump), 0) < 0)
		return;

	struct request destroy = { { sizeof(destroy), SOCK_DESTROY, NLM_F_REQUEST }, dump.what };
	_Alignas(struct nlmsghdr) char space[8192];
	for (;;) {
		ssize_t size = recv(list, space, sizeof(space), MSG_DONTWAIT);
		if (size <= 0 || !reset_batch((void *)space, size, &destroy, orders))
			return;
	}
}

void connections_reset(void)
{
	reset_family(AF_INET);
	reset_family(AF_INET6);
}
