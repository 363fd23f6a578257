#include "http/channel.h"

#include "base/clock.h"

static enum channel_result read_or_flush(struct channel *from, struct channel *to,
					 struct bytes *data, struct error *err)
{
	if (from->ops->read_body(from, data, DONT_WAIT, err) == 0)
		return CHANNEL_OK;
	if (err->kind != ERR_TIMEOUT)
		return CHANNEL_READ_FAILED;
	if (to->ops->flush(to, err) < 0)
		return CHANNEL_WRITE_FAILED;
	if (from->ops->read_body(from, data, deadline_in(CHANNEL_STALL_TIMEOUT), err) < 0)
		return CHANNEL_READ_FAILED;
	return CHANNEL_OK;
}

enum channel_result channel_pass_body(struct channel *from, struct channel *to, struct error *err)
{
	for (;;) {
		struct bytes data;
		enum channel_result result = read_or_flush(from, to, &data, err);
		if (result != CHANNEL_OK)
			return result;
		if (!data.len)
			break;
		if (to->ops->write_body(to, data, err) < 0)
			return CHANNEL_WRITE_FAILED;
	}
	if (to->ops->write_end(to, NULL, err) < 0)
		return CHANNEL_WRITE_FAILED;
	return CHANNEL_OK;
}
