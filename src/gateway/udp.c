/* The guest's datagrams: lookups, and flows that the policy allows. */
#include <linux/udp.h>
#include <netinet/in.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "gateway/daemon_link.h"
#include "gateway/dns.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "gateway/report.h"
#include "gateway/uplink.h"
#include "wire/fields.h"

#define FLOWS_MAX 128
#define LOOKUPS_MAX 64
#define WAITING_BYTES_MAX KIB(32)
#define IDLE_TIMEOUT SECONDS(60)

struct udp_flow {
	struct sockaddr_in guest, far_end;
	struct destination to;
	/* A lookup's query, or a flow's datagrams (as fields) until its uplink is open. */
	struct buffer waiting;
	struct uplink *uplink;
	struct fiber *fiber;
	int64_t last_used;
	struct udp_flow *prev, *next;
};

static struct {
	struct watch *listener;
	int sender;
	struct udp_flow *flows; /* the least recently used first */
	size_t lookup_count;
	uint8_t datagram[UINT16_MAX];
} udp;

/* A reply comes from wherever the guest wrote to. Only a raw socket can choose that freely. */
static void send_to_guest(const struct udp_flow *flow, struct bytes data)
{
	struct udphdr header = {
		.source = flow->far_end.sin_port,
		.dest = flow->guest.sin_port,
		.len = htons((uint16_t)(sizeof(header) + data.len)),
	};
	struct in_pktinfo source = { .ipi_spec_dst = flow->far_end.sin_addr };
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(source))];
	} control = { { CMSG_LEN(sizeof(source)), IPPROTO_IP, IP_PKTINFO } };
	memcpy(control.space + CMSG_LEN(0), &source, sizeof(source));
	struct msghdr message = {
		.msg_name = (void *)&flow->guest,
		.msg_namelen = sizeof(flow->guest),
		.msg_iov = (struct iovec[]){ { &header, sizeof(header) },
					     { (void *)data.at, data.len } },
		.msg_iovlen = 2,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	sendmsg(udp.sender, &message, MSG_DONTWAIT);
}

static void flow_free(struct udp_flow *flow)
{
	uplink_close(flow->uplink);
	buffer_clear(&flow->waiting);
	free(flow);
}

static void serve_lookup(void *arg)
{
	struct udp_flow *flow = arg;
	scoped(buffer) reply = { 0 };
	dns_answer(buffer_bytes(&flow->waiting), true, &reply);
	if (reply.len)
		send_to_guest(flow, buffer_bytes(&reply));
	udp.lookup_count--;
	flow_free(flow);
}

static void send_out(struct udp_flow *flow, struct bytes data)
{
	flow->last_used = now_ms();
	if (flow->uplink && !flow->uplink->cut) {
		counters.bytes_forwarded += data.len;
		send(watch_fd(stream_watch(flow->uplink->stream)), data.at, data.len, MSG_DONTWAIT);
	} else if (flow->waiting.len < WAITING_BYTES_MAX) {
		field_put(&flow->waiting, 0, data);
	}
}

static void send_waiting(struct udp_flow *flow)
{
	struct bytes rest = buffer_bytes(&flow->waiting);
	struct field datagram;
	while (field_next(&rest, &datagram))
		send_out(flow, datagram.value);
	buffer_clear(&flow->waiting);
}

static void pass_replies(struct udp_flow *flow)
{
	struct watch *socket = stream_watch(flow->uplink->stream);
	while (!flow->uplink->cut && !fiber_interrupted() &&
	       now_ms() < flow->last_used + IDLE_TIMEOUT) {
		ssize_t n = recv(watch_fd(socket), udp.datagram, sizeof(udp.datagram), 0);
		if (n < 0) {
			watch_readable(socket, flow->last_used + IDLE_TIMEOUT);
			continue;
		}
		flow->last_used = now_ms();
		counters.bytes_forwarded += (size_t)n;
		send_to_guest(flow, bytes_of(udp.datagram, (size_t)n));
		fiber_share();
	}
}

static void serve_flow(void *arg)
{
	struct udp_flow *flow = arg;
	struct verdict verdict;
	struct report report = { REPORT_UDP, &flow->to, .verdict = &verdict };
	struct error err;
	flow->fiber = fiber_self();
	flow->uplink = uplink_open_udp(&flow->to, &verdict, &err);
	if (flow->uplink) {
		report_allowed(&report);
		send_waiting(flow);
		pass_replies(flow);
	} else {
		report_failure(&report, &err);
	}
	DL_DELETE(udp.flows, flow);
	counters.udp_open--;
	flow_free(flow);
}

static struct udp_flow *spawn_flow(const struct udp_flow *plan, void (*serve)(void *))
{
	auto_free struct udp_flow *flow = xzalloc(sizeof(*flow));
	struct error err;
	*flow = *plan;
	if (fiber_spawn(serve, flow, &err) < 0)
		return NULL;
	return take(flow);
}

static bool is_same_flow(const struct udp_flow *a, const struct udp_flow *b)
{
	return a->guest.sin_port == b->guest.sin_port && a->to.address == b->to.address &&
	       a->to.port == b->to.port;
}

/* Only an allowed flow takes the place of the one that has been quiet for longest. */
static struct udp_flow *admit(struct udp_flow *plan)
{
	struct verdict verdict;
	struct error err;
	dns_bindings_fill_name(settings.policy, &plan->to, now_ms());
	if (policy_judge(settings.policy, &plan->to, &verdict, &err) < 0) {
		report_failure(&(struct report){ REPORT_UDP, &plan->to, .verdict = &verdict },
			       &err);
		return NULL;
	}
	if (udp.flows && counters.udp_open == FLOWS_MAX && udp.flows->fiber)
		fiber_interrupt(udp.flows->fiber);
	if (counters.udp_open > FLOWS_MAX) /* the one that was interrupted has yet to end */
		return NULL;
	struct udp_flow *flow = spawn_flow(plan, serve_flow);
	if (flow)
		counters.udp_open++;
	return flow;
}

static bool start_lookup(const struct udp_flow *plan, struct bytes query)
{
	if (udp.lookup_count >= LOOKUPS_MAX)
		return false;
	struct udp_flow *lookup = spawn_flow(plan, serve_lookup);
	if (!lookup)
		return false;
	buffer_add(&lookup->waiting, query);
	udp.lookup_count++;
	return true;
}

static void take_datagram(struct udp_flow *plan, struct bytes data)
{
	if (dns_is_ours(&plan->to)) {
		if (!start_lookup(plan, data))
			dns_report_drop();
		return;
	}
	struct udp_flow *flow = udp.flows;
	while (flow && !is_same_flow(flow, plan))
		flow = flow->next;
	if (flow)
		DL_DELETE(udp.flows, flow);
	else
		flow = admit(plan);
	if (!flow)
		return;
	DL_APPEND(udp.flows, flow);
	send_out(flow, data);
}

/* Reads one datagram into udp.datagram, and its addresses into `plan`. False if there is none. */
static bool receive(struct udp_flow *plan, struct bytes *data)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(plan->far_end))];
	} control = { 0 };
	struct msghdr message = {
		.msg_name = &plan->guest,
		.msg_namelen = sizeof(plan->guest),
		.msg_iov = &(struct iovec){ udp.datagram, sizeof(udp.datagram) },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t n = recvmsg(watch_fd(udp.listener), &message, 0);
	if (n < 0 || control.header.cmsg_type != IP_ORIGDSTADDR)
		return false;
	memcpy(&plan->far_end, control.space + CMSG_LEN(0), sizeof(plan->far_end));
	plan->to.address = ntohl(plan->far_end.sin_addr.s_addr);
	plan->to.port = ntohs(plan->far_end.sin_port);
	*data = bytes_of(udp.datagram, (size_t)n);
	return true;
}

static void receive_forever(void *unused)
{
	for (;;) {
		struct udp_flow plan = { .to.carriage = CARRY_RAW };
		struct bytes data;
		daemon_await_report_room();
		if (!receive(&plan, &data)) {
			watch_readable(udp.listener, NEVER);
			continue;
		}
		if (plan.to.port)
			take_datagram(&plan, data);
		fiber_yield();
	}
}

int udp_start(int listener, int raw_sender, struct error *err)
{
	udp.sender = raw_sender;
	udp.listener = watch_new(listener, err);
	if (!udp.listener)
		return -1;
	return fiber_spawn(receive_forever, NULL, err);
}
