#include "net/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/rtnetlink.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/text.h"

#define NEW_SOCKET (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

int endpoint_parse(const char *text, const char *default_port, struct endpoint *endpoint,
		   struct error *err)
{
	bool bracketed = text[0] == '[';
	const char *host = text + bracketed;
	size_t length = strcspn(host, bracketed ? "]" : ":");
	const char *rest = bracketed ? text_after(host + length, "]") : host + length;
	const char *port = rest && !*rest ? default_port : text_after(rest, ":");
	uint64_t number;
	if (!text_print(endpoint->host, "%.*s", (int)length, host) ||
	    !text_made_of(endpoint->host, LETTERS DIGITS ".-_:", 1, SIZE_MAX) ||
	    !text_to_u64(port, &number) || number > 65535)
		return error_set(err, ERR_INVALID, "'%s' is not HOST:PORT", text);
	text_print(endpoint->port, "%u", (unsigned)number);
	return 0;
}

bool endpoint_is_loopback(const struct endpoint *endpoint)
{
	struct in_addr v4;
	struct in6_addr v6;
	if (inet_pton(AF_INET, endpoint->host, &v4) == 1)
		return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, endpoint->host, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6);
	return text_equal(endpoint->host, "localhost");
}

struct lookup {
	const struct endpoint *endpoint;
	struct addrinfo *found;
};

static void lookup_clear(struct lookup *lookup)
{
	if (lookup->found)
		freeaddrinfo(lookup->found);
}

static int resolve(void *arg, struct error *err)
{
	struct lookup *lookup = arg;
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	int status =
		getaddrinfo(lookup->endpoint->host, lookup->endpoint->port, &hints, &lookup->found);
	if (status != 0)
		return error_set(err, ERR_INVALID, "resolve %s: %s", lookup->endpoint->host,
				 gai_strerror(status));
	return 0;
}

int endpoint_resolve(struct endpoint *endpoint, struct error *err)
{
	scoped(lookup) lookup = { endpoint, NULL };
	if (resolve(&lookup, err) < 0)
		return -1;
	if (getnameinfo(lookup.found->ai_addr, lookup.found->ai_addrlen, endpoint->host,
			sizeof(endpoint->host), NULL, 0, NI_NUMERICHOST) != 0)
		return error_set(err, ERR_INVALID, "%s has no usable address", endpoint->host);
	return 0;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static void tune(int fd)
{
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	/* What a slow reader has not taken stays with us, not in megabytes of socket buffer. */
	set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, KIB(128));
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 10);
}

void tcp_expect_presence(struct stream *stream, bool is_prompt)
{
	int fd = watch_fd(stream_watch(stream));
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 3);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 4);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, is_prompt ? SECONDS(7) : 0);
}

int tcp_listen(struct endpoint *endpoint, struct error *err)
{
	scoped(lookup) lookup = { endpoint, NULL };
	if (resolve(&lookup, err) < 0)
		return -1;
	struct sockaddr_storage bound;
	socklen_t size = sizeof(bound);
	auto_fd int fd = socket(lookup.found->ai_family, NEW_SOCKET, 0);
	if (fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
	    bind(fd, lookup.found->ai_addr, lookup.found->ai_addrlen) < 0 ||
	    listen(fd, SOMAXCONN) < 0 || getsockname(fd, (struct sockaddr *)&bound, &size) < 0 ||
	    getnameinfo((struct sockaddr *)&bound, size, endpoint->host, sizeof(endpoint->host),
			endpoint->port, sizeof(endpoint->port),
			NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return error_sys(err, "listen on %s:%s", endpoint->host, endpoint->port);
	return fd_take(&fd);
}

struct stream *tcp_accept(int listener, struct error *err)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0) {
		error_sys(err, "accept");
		return NULL;
	}
	tune(fd);
	return stream_new(fd, err);
}

static struct stream *start_connecting(const struct addrinfo *address, struct error *err)
{
	auto_fd int fd =
		socket(address->ai_family, address->ai_socktype | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 ||
	    (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)) {
		error_set(err, ERR_UNAVAILABLE, "%m");
		return NULL;
	}
	if (address->ai_socktype == SOCK_STREAM)
		tune(fd);
	return stream_new(fd_take(&fd), err);
}

struct stream *dial_begin(const struct endpoint *endpoint, int type, struct error *err)
{
	struct sockaddr_in v4 = { AF_INET, htons((uint16_t)strtoul(endpoint->port, NULL, 10)) };
	struct sockaddr_in6 v6 = { AF_INET6, v4.sin_port };
	bool is_v4 = inet_pton(AF_INET, endpoint->host, &v4.sin_addr) == 1;
	if (!is_v4 && inet_pton(AF_INET6, endpoint->host, &v6.sin6_addr) != 1) {
		error_set(err, ERR_INVALID, "%s is not an address", endpoint->host);
		return NULL;
	}
	struct addrinfo address = {
		.ai_family = is_v4 ? AF_INET : AF_INET6,
		.ai_socktype = type,
		.ai_addr = is_v4 ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6,
		.ai_addrlen = is_v4 ? sizeof(v4) : sizeof(v6),
	};
	return start_connecting(&address, err);
}

int dial_finish(struct stream *stream, int64_t deadline, struct error *err)
{
	int number = ETIMEDOUT;
	if (watch_writable(stream_watch(stream), deadline))
		getsockopt(watch_fd(stream_watch(stream)), SOL_SOCKET, SO_ERROR, &number,
			   &(socklen_t){ sizeof(number) });
	if (number)
		return error_set(err, ERR_UNAVAILABLE, "%s", strerror(number));
	return 0;
}

struct stream *tcp_connect(const struct endpoint *endpoint, int64_t deadline, struct error *err)
{
	scoped(lookup) lookup = { endpoint, NULL };
	if (fiber_offload(resolve, &lookup, err) < 0)
		return NULL;
	for (const struct addrinfo *address = lookup.found; address; address = address->ai_next) {
		owned(stream) stream = start_connecting(address, err);
		if (stream && dial_finish(stream, deadline, err) == 0)
			return take(stream);
	}
	error_wrap(err, "connect to %s:%s", endpoint->host, endpoint->port);
	return NULL;
}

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

int unix_listen(const char *path, struct error *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	text_copy(address.sun_path, path);
	unlink(path);
	auto_fd int fd = socket(AF_UNIX, NEW_SOCKET, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, 4) < 0)
		return error_sys(err, "listen on %s", path);
	return fd_take(&fd);
}

struct stream *unix_connect_at(int dir, const char *name, struct error *err)
{
	auto_fd int node = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (node < 0 || fstat(node, &status) < 0) {
		error_sys(err, "open %s", name);
		return NULL;
	}
	if (!S_ISSOCK(status.st_mode)) {
		error_set(err, ERR_INTERNAL, "%s is not a socket", name);
		return NULL;
	}
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	text_print(address.sun_path, "/proc/self/fd/%d", node);
	auto_fd int fd = socket(AF_UNIX, NEW_SOCKET, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
		error_sys(err, "connect to %s", name);
		return NULL;
	}
	return stream_new(fd_take(&fd), err);
}
