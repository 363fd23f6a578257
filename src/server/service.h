/* How a server fits in on its host: its log, who may read its token and metrics, and systemd. */
#pragma once

#include "base/encoding.h"
#include "command/flags.h"

struct service_flags {
	const char *log_format, *metrics_token, *token_group;
	bool no_request_log;
};

// clang-format off
#define SERVICE_FLAGS(flags) FLAGS( \
	{ "log-format", 0, "NAME", "text or json (default: text)", .text = &(flags).log_format }, \
	{ "no-request-log", 0, NULL, "Log no line for each request", .on = &(flags).no_request_log }, \
	{ "metrics-token", 0, "FILE", "A token that opens /metrics and nothing else", \
	  .text = &(flags).metrics_token }, \
	{ "token-group", 0, "GROUP", "Lets that group read the admin key in the data folder", \
	  .text = &(flags).token_group })
// clang-format on

int service_setup(const struct service_flags *flags, struct digest *metrics_token,
		  struct error *err);

void service_notify_ready(void); /* to systemd, if that waits for it */
