/* Between the daemon and a sandbox's gateway. Each message is one field, whose number is its type.
 *
 * A gateway exits, for the daemon to start a new one, when it is sent another fingerprint than its
 * first: that covers its settings and GATEWAY_VERSION. For another release it waits until it is
 * idle. */
#pragma once

#include "net/stream.h"
#include "wire/recording.h"

#define GATEWAY_VERSION 2 /* goes up when an older gateway must not run on */
#define GATEWAY_MESSAGE_MAX MIB(4)
/* A secret without a rate limit may be used again for this long from the asking, with a report for
 * each use. The daemon waits it out before it acknowledges a rotation or revocation. */
#define GATEWAY_SECRET_CACHE_MS 50
/* In a cluster a secret can be revoked while a node hears nothing. After this long without the
 * daemon or the database, the requests that carry one are cut. The key is in the policy's JSON. */
#define GATEWAY_UNCHECKED_MAX_MS 30000
#define GATEWAY_IN_CLUSTER "in_cluster"
#define GATEWAY_REPORT_DELAY_MS 4 /* at most, so that reports travel together */
#define GATEWAY_QUESTIONS_MAX 16  /* that wait for a person at once */
#define GATEWAY_ASKED_PATH_MAX 1024
#define GATEWAY_ROOTS "roots" /* in its root folder */

enum gateway_message {
	/* From the daemon: */

	/* TAG, FINGERPRINT, RELEASE, RESOLVER..., PROXY, PROXY_LOGIN, POLICY, SPARE, TRAFFIC */
	GATEWAY_CONFIGURE = 1,
	GATEWAY_ANSWER = 2,   /* TAG, and what was asked for or REFUSAL, REASON, RETRY_AFTER */
	GATEWAY_MEASURE = 7,  /* it also writes out all that it has recorded */
	GATEWAY_COMPARE = 15, /* OFFSET; see gateway/recording/player.h */
	/* As GATEWAY_ANSWER, but first on a connection of its own, which then leads to a neighbour.
	 */
	GATEWAY_DIALLED = 10,

	/* From the gateway: */

	GATEWAY_COUNTERS = 8,  /* VALUE: each of struct flow_counters in turn, as 64 bits */
	GATEWAY_COMPARED = 16, /* FINDING..., each with KIND and REASON */
	GATEWAY_ENFORCING = 3, /* TAG; it follows a CONFIRM for each secret in an open request */
	GATEWAY_CERTIFY = 4,   /* TAG, HOST -> CERTIFICATE, KEY */
	/* TAG, HOST, PORT, METHOD, PATH, SECRET -> VALUE, SECRET, SECRET_ID, REUSABLE. With
	 * AWS_SCOPE, the VALUE is a signing key, and comes with AWS_KEY_ID and perhaps AWS_TOKEN.
	 * The refusal ERR_BUSY means that a token is being minted. */
	GATEWAY_GET_SECRET = 5,
	/* KIND, ALLOWED, HOST, PORT, METHOD, PATH, RULE, REASON, COUNT, SECRET, SECRET_ID */
	GATEWAY_REPORT = 6,
	GATEWAY_CONFIRM = 9,   /* TAG, HOST, SECRET_ID -> nothing */
	GATEWAY_ASK = 11,      /* TAG, HOST, PORT, METHOD, PATH -> APPROVAL */
	GATEWAY_POLL = 12,     /* TAG, APPROVAL -> ALLOWED, which is false while it is open */
	GATEWAY_WITHDRAW = 13, /* TAG, APPROVAL -> nothing */
	GATEWAY_DIAL = 14,     /* TAG, HOST, PORT -> GATEWAY_DIALLED */
};

enum gateway_field {
	GF_TAG = 1,
	GF_FINGERPRINT = 2,
	GF_RESOLVER = 3,
	GF_PROXY = 4,
	GF_PROXY_LOGIN = 5,
	GF_POLICY = 6,
	GF_REFUSAL = 7, /* an enum error_kind */
	GF_REASON = 8,
	GF_RETRY_AFTER = 9,
	GF_HOST = 10,
	GF_CERTIFICATE = 11,
	GF_KEY = 12,
	GF_PORT = 13,
	GF_METHOD = 14,
	GF_PATH = 15,
	GF_SECRET = 16,
	GF_VALUE = 17,
	GF_KIND = 18,
	GF_ALLOWED = 19,
	GF_RULE = 20,
	GF_COUNT = 21,
	GF_SECRET_ID = 22,
	GF_REUSABLE = 23,
	GF_RELEASE = 24,
	GF_SPARE = 25, /* nobody owns its guest yet */
	GF_APPROVAL = 26,
	GF_AWS_SCOPE = 27,
	GF_AWS_KEY_ID = 28,
	GF_AWS_TOKEN = 29,
	GF_TRAFFIC = 30, /* a struct traffic_terms */
	GF_OFFSET = 31,
	GF_FINDING = 32,
};

enum report_kind {
	REPORT_DNS,
	REPORT_TCP,
	REPORT_UDP,
	REPORT_HTTP,
	REPORT_LOST,
	REPORT_SECRET,
	REPORT_KIND_COUNT
};

/* Since the gateway started. */
struct flow_counters {
	uint64_t tcp_open, tcp_total, tcp_denied, udp_open, bytes_forwarded;
};

/* The message is valid until the stream is read again. */
bool gateway_message_take(struct stream *stream, struct field *message); /* if one has arrived */
int gateway_message_await(struct stream *stream, size_t max, struct field *message,
			  struct error *err);
