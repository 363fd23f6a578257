#include "control/egress/mint/minted.h"

#define MARGIN_MAX MINUTES(1)
#define LIFETIME_MAX HOURS(12)

static void wipe(struct buffer *buffer)
{
	if (buffer->at)
		explicit_bzero(buffer->at, buffer->len);
	buffer_clear(buffer);
}

void minted_clear(struct minted *minted)
{
	wipe(&minted->value);
	wipe(&minted->aws_key_id);
	wipe(&minted->aws_token);
	*minted = (struct minted){ 0 };
}

void minted_set_lifetime(struct minted *minted, int64_t asked_at, int64_t expires_at)
{
	int64_t lifetime = lesser(expires_at - asked_at, LIFETIME_MAX);
	minted->renew_at = asked_at + lifetime * 3 / 4;
	minted->usable_until = asked_at + lifetime - lesser(lifetime / 10, MARGIN_MAX);
}
