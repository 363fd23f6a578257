#include "launcher/capture.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <nftables/libnftables.h>
#include <sched.h>

#include "base/fd.h"
#include "wire/agent_protocol.h"
#include "wire/launcher_protocol.h"

#define LISTENING_PORT 15001
#define BACKLOG 1024
#define QUOTED(text) #text
#define LISTENER(port) "127.0.0.1:" QUOTED(port)

/* The first chain runs before any socket is looked for, so a forged packet cannot ride on an open
 * flow. It also drops VLAN tags, IPv6 and IP options. Without a gateway, tproxy does not match:
 * old connections are reset, and new ones try again until there is one. */
// clang-format off
static const char rules[] =
	"flush ruleset\n"
	"table netdev link {\n"
	"  chain from_guest {\n"
	"    type filter hook ingress device " CELL_TAP " priority 0; policy drop;\n"
	"    ether type ip ip saddr " GUEST_ADDRESS " ip hdrlength 5 accept\n"
	"    ether type arp arp saddr ip " GUEST_ADDRESS " accept\n"
	"  }\n"
	"}\n"
	"table ip capture {\n"
	"  chain from_guest {\n"
	"    type filter hook prerouting priority mangle; policy drop;\n"
	"    meta l4proto tcp tproxy to " LISTENER(LISTENING_PORT) " accept\n"
	"    udp dport != 443 tproxy to " LISTENER(LISTENING_PORT) " accept\n"
	"    tcp flags syn drop\n"
	"    meta l4proto tcp reject with tcp reset\n"
	"    udp dport != 443 drop\n"
	"    reject\n"
	"  }\n"
	"}\n";
// clang-format on

static int explain_failed_load(const char *why, struct error *err)
{
	return error_set(err, ERR_PRECONDITION,
			 "load the cell's firewall, which needs nftables with its netdev, tproxy "
			 "and reject modules: %.200s",
			 why);
}

int capture_load_rules(struct error *err)
{
	struct nft_ctx *nft = nft_ctx_new(NFT_CTX_DEFAULT);
	if (!nft || nft_ctx_buffer_error(nft) != 0)
		return explain_failed_load("no memory", err);
	if (nft_run_cmd_from_buffer(nft, rules) != 0)
		return explain_failed_load(nft_ctx_get_error_buffer(nft), err);
	return 0;
}

static int turn_on(int fd, int level, int option)
{
	return setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}

/* Opens a socket that may use addresses which are not its own. Like the next two functions, it
 * returns -1 with errno set. */
static int open_transparent(int type, int protocol)
{
	auto_fd int fd = socket(AF_INET, type | SOCK_CLOEXEC, protocol);
	if (fd < 0 || turn_on(fd, IPPROTO_IP, IP_TRANSPARENT) < 0)
		return -1;
	return fd_take(&fd);
}

static int open_bound(int type, int level, int option)
{
	auto_fd int fd = open_transparent(type, 0);
	if (fd < 0 || turn_on(fd, level, option) < 0)
		return -1;
	struct sockaddr_in address = { AF_INET, htons(LISTENING_PORT), { htonl(INADDR_LOOPBACK) } };
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -1;
	return fd_take(&fd);
}

static int open_sender(void)
{
	auto_fd int fd = open_transparent(SOCK_RAW, IPPROTO_UDP);
	if (fd < 0)
		return -1;
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sock_fprog receive_nothing = { .len = 1, .filter = &drop };
	if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &receive_nothing,
		       sizeof(receive_nothing)) < 0)
		return -1;
	return fd_take(&fd);
}

static int open_sockets(struct capture_sockets *sockets, struct error *err)
{
	sockets->tcp = open_bound(SOCK_STREAM, SOL_SOCKET, SO_REUSEADDR);
	if (sockets->tcp < 0 || listen(sockets->tcp, BACKLOG) < 0)
		return error_sys(err, "open the gateway's listeners");
	sockets->udp = open_bound(SOCK_DGRAM, IPPROTO_IP, IP_RECVORIGDSTADDR);
	if (sockets->udp < 0)
		return error_sys(err, "open the gateway's listeners");
	sockets->raw = open_sender();
	if (sockets->raw < 0)
		return error_sys(err, "open the gateway's raw socket");
	return 0;
}

int capture_traffic(int vmm_pidfd, struct capture_sockets *sockets, struct error *err)
{
	auto_fd int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	if (home < 0 || setns(vmm_pidfd, CLONE_NEWNET) < 0)
		return error_sys(err, "enter the cell's network");
	if (capture_load_rules(err) < 0)
		return -1;
	if (open_sockets(sockets, err) < 0)
		return -1;
	if (setns(home, CLONE_NEWNET) < 0)
		return error_sys(err, "return to the host's network");
	return 0;
}
