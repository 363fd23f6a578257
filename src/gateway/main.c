#include <malloc.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdio.h>

#include "base/fiber.h"
#include "gateway/config.h"
#include "gateway/dns.h"
#include "gateway/dns_bindings.h"
#include "gateway/gateway.h"
#include "wire/launcher_protocol.h"

struct settings settings;
struct flow_counters counters;

static int start(struct error *err)
{
	dns_limit_rates();
	if (dns_bindings_open(GATEWAY_DNS_BINDINGS_FD, err) < 0 ||
	    daemon_link_start(GATEWAY_CONTROL_FD, &config_handlers, err) < 0 ||
	    tcp_start(GATEWAY_TCP_FD, err) < 0)
		return -1;
	return udp_start(GATEWAY_UDP_FD, GATEWAY_RAW_FD, err);
}

static int serve(void *unused)
{
	struct error err;
	if (start(&err) < 0) {
		fprintf(stderr, "airlock-gateway: %s\n", err.text);
		return 1;
	}
	for (;;) {
		tcp_await_lull();
		fiber_drop_spare_stacks();
		malloc_trim(0);
	}
}

int main(void)
{
	signal(SIGPIPE, SIG_IGN);
	/* Buffers come and go with every request; memory goes back once the traffic is over. */
	mallopt(M_TRIM_THRESHOLD, MIB(16));
	mallopt(M_MMAP_THRESHOLD, MIB(2));
	/* These tables of OpenSSL's would cost every gateway memory, and none needs them. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS |
				    OPENSSL_INIT_NO_ADD_ALL_CIPHERS,
			    NULL);
	return fiber_run(serve, NULL);
}
