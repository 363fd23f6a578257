#include "net/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/text.h"

#define NEW_SOCKET (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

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

/* Sets `endpoint` to the address and port that `fd` is bound to. */
static int read_bound_endpoint(int fd, struct endpoint *endpoint)
{
	struct sockaddr_storage bound;
	socklen_t size = sizeof(bound);
	if (getsockname(fd, (struct sockaddr *)&bound, &size) < 0)
		return -1;
	int status = getnameinfo((struct sockaddr *)&bound, size, endpoint->host,
				 sizeof(endpoint->host), endpoint->port, sizeof(endpoint->port),
				 NI_NUMERICHOST | NI_NUMERICSERV);
	return status == 0 ? 0 : -1;
}

int tcp_listen(struct endpoint *endpoint, struct error *err)
{
	scoped(lookup) lookup = { endpoint, NULL };
	if (resolve(&lookup, err) < 0)
		return -1;
	auto_fd int fd = socket(lookup.found->ai_family, NEW_SOCKET, 0);
	if (fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
	    bind(fd, lookup.found->ai_addr, lookup.found->ai_addrlen) < 0 ||
	    listen(fd, SOMAXCONN) < 0 || read_bound_endpoint(fd, endpoint) < 0)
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

static struct stream *start_connecting(const struct sockaddr *address, socklen_t size, int type,
				       struct error *err)
{
	auto_fd int fd = socket(address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || (connect(fd, address, size) < 0 && errno != EINPROGRESS)) {
		error_set(err, ERR_UNAVAILABLE, "%m");
		return NULL;
	}
	if (type == SOCK_STREAM)
		tune(fd);
	return stream_new(fd_take(&fd), err);
}

struct stream *dial_begin(const struct endpoint *endpoint, int type, struct error *err)
{
	in_port_t port = htons((uint16_t)strtoul(endpoint->port, NULL, 10));
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = port };
	if (inet_pton(AF_INET, endpoint->host, &v4.sin_addr) == 1)
		return start_connecting((struct sockaddr *)&v4, sizeof(v4), type, err);
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = port };
	if (inet_pton(AF_INET6, endpoint->host, &v6.sin6_addr) == 1)
		return start_connecting((struct sockaddr *)&v6, sizeof(v6), type, err);
	error_set(err, ERR_INVALID, "%s is not an address", endpoint->host);
	return NULL;
}

int dial_finish(struct stream *stream, int64_t deadline, struct error *err)
{
	struct watch *watch = stream_watch(stream);
	int errnum = ETIMEDOUT;
	socklen_t size = sizeof(errnum);
	if (watch_writable(watch, deadline))
		getsockopt(watch_fd(watch), SOL_SOCKET, SO_ERROR, &errnum, &size);
	if (errnum)
		return error_set(err, ERR_UNAVAILABLE, "%s", strerror(errnum));
	return 0;
}

struct stream *tcp_connect(const struct endpoint *endpoint, int64_t deadline, struct error *err)
{
	scoped(lookup) lookup = { endpoint, NULL };
	if (fiber_offload(resolve, &lookup, err) < 0)
		return NULL;
	for (const struct addrinfo *address = lookup.found; address; address = address->ai_next) {
		owned(stream) stream =
			start_connecting(address->ai_addr, address->ai_addrlen, SOCK_STREAM, err);
		if (stream && dial_finish(stream, deadline, err) == 0)
			return take(stream);
	}
	error_wrap(err, "connect to %s:%s", endpoint->host, endpoint->port);
	return NULL;
}

int unix_listen(const char *path, struct error *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	text_copy(address.sun_path, path);
	unlink(path);
	auto_fd int fd = socket(AF_UNIX, NEW_SOCKET, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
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
