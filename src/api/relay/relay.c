#include "api/relay/relay.h"

static enum relayed keep_by_id(struct relay *relay, struct http_call *call, const char *id,
			       struct error *err)
{
	return SERVE_HERE;
}

static enum relayed keep_by_pair(struct relay *relay, struct http_call *call, const char *first,
				 const char *second, struct error *err)
{
	return SERVE_HERE;
}

static enum relayed keep_by_volume(struct relay *relay, struct http_call *call, const char *org_id,
				   const struct volume *volume, struct error *err)
{
	return SERVE_HERE;
}

static enum relayed keep_create(struct relay *relay, struct http_call *call,
				const struct caller *caller, const struct sandbox_request *request,
				const json_t *body, struct error *err)
{
	return SERVE_HERE;
}

static enum relayed ask_nobody(struct relay *relay, struct http_call *call, int64_t deadline,
			       json_t *replies, struct error *err)
{
	return SERVE_HERE;
}

struct relay *relay_none(void)
{
	static const struct relay_ops ops = {
		.to_sandbox = keep_by_id,
		.to_session = keep_by_pair,
		.to_builder = keep_by_pair,
		.to_volume = keep_by_volume,
		.to_node = keep_by_id,
		.create = keep_create,
		.ask_all = ask_nobody,
	};
	static struct relay none = { &ops };
	return &none;
}
