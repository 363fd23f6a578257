#include "http/channel.h"

#include "base/clock.h"

int channel_pass_body(struct channel *from, struct channel *to, struct error *err)
{
	for (struct bytes data;;) {
		int result = from->ops->read_body(from, &data, DONT_WAIT, err);
		if (result < 0 && err->kind == ERR_TIMEOUT) {
			if (to->ops->flush(to, err) < 0)
				return CHANNEL_WRITE_FAILED;
			result = from->ops->read_body(from, &data,
						      deadline_in(CHANNEL_STALL_TIMEOUT), err);
		}
		if (result < 0)
			return CHANNEL_READ_FAILED;
		if (!data.len) {
			if (to->ops->write_end(to, NULL, err) < 0)
				return CHANNEL_WRITE_FAILED;
			return 0;
		}
		if (to->ops->write_body(to, data, err) < 0)
			return CHANNEL_WRITE_FAILED;
	}
}
