#include "control/egress/traffic.h"

#define SHARE_OF_BUDGET 8

uint64_t recording_limit(const struct sandbox *sandbox)
{
	return MIB(sandbox->record_mib) / SHARE_OF_BUDGET;
}

struct traffic_terms traffic_terms_of(const struct sandbox *sandbox)
{
	if (json_object_size(sandbox->replay)) {
		bool is_live = json_get_bool(sandbox->replay, "is_live");
		return (struct traffic_terms){
			.mode = is_live ? TRAFFIC_REPLAYED_THEN_LIVE : TRAFFIC_REPLAYED,
			.from = (uint64_t)json_get_int(sandbox->replay, "from"),
		};
	}
	if (sandbox->record_mib)
		return (struct traffic_terms){ TRAFFIC_RECORDED, recording_limit(sandbox) };
	return (struct traffic_terms){ TRAFFIC_PLAIN };
}
