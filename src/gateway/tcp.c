/* Accepts the guest's TCP connections, and gives each a fiber. */
#include <netinet/in.h>

#include "base/fiber.h"
#include "gateway/daemon_link.h"
#include "gateway/dns.h"
#include "gateway/flow.h"
#include "gateway/gateway.h"

#define FLOWS_MAX 1024
#define LULL_AFTER SECONDS(2)

static struct {
	struct watch *listener;
	struct waitq flow_ended;
} tcp;

/* With TPROXY, a socket's own address is the one that the guest dialled. */
static struct destination original_destination(struct stream *guest)
{
	struct sockaddr_in dialled = { 0 };
	socklen_t size = sizeof(dialled);
	getsockname(watch_fd(stream_watch(guest)), (struct sockaddr *)&dialled, &size);
	return (struct destination){
		.address = ntohl(dialled.sin_addr.s_addr),
		.port = ntohs(dialled.sin_port),
	};
}

static void serve_connection(void *guest)
{
	struct flow flow = { .guest = guest, .to = original_destination(guest) };
	daemon_await_report_room();
	if (dns_is_ours(&flow.to))
		dns_serve_stream(guest);
	else if (flow.to.port)
		flow_serve(&flow);
	stream_linger(guest);
	stream_free(guest);
	counters.tcp_open--;
	waitq_wake(&tcp.flow_ended);
}

/* Returns false if there is no room for another connection. */
static bool accept_one(void)
{
	if (counters.tcp_open >= FLOWS_MAX)
		return false;
	struct error err;
	struct stream *guest = tcp_accept(watch_fd(tcp.listener), &err);
	if (!guest || fiber_spawn(serve_connection, guest, &err) < 0) {
		stream_free(guest);
		return err.kind != ERR_CAPACITY;
	}
	counters.tcp_open++;
	counters.tcp_total++;
	return true;
}

static void accept_forever(void *unused)
{
	while (watch_readable(tcp.listener, NEVER))
		if (!accept_one())
			waitq_wait(&tcp.flow_ended, deadline_in(SECONDS(1)));
}

int tcp_start(int listener, struct error *err)
{
	tcp.listener = watch_new(listener, err);
	if (!tcp.listener)
		return -1;
	return fiber_spawn(accept_forever, NULL, err);
}

void tcp_await_lull(void)
{
	waitq_wait(&tcp.flow_ended, NEVER);
	while (waitq_wait(&tcp.flow_ended, deadline_in(LULL_AFTER)))
		continue;
}
