#include "control/egress/mint/refresh_chain.h"

#include "base/alloc.h"
#include "store/tables/egress/refresh_tokens.h"

void refresh_chain_clear(struct refresh_chain *chain)
{
	if (chain->refresh_token.at)
		explicit_bzero(chain->refresh_token.at, chain->refresh_token.len);
	buffer_clear(&chain->refresh_token);
	buffer_clear(&chain->row);
	minted_clear(&chain->access);
}

static char *purpose_of(const struct mint_order *order)
{
	return xformat("refresh token %s", order->secret_id);
}

static struct digest origin_of(const json_t *settings)
{
	return digest_of_json(json_pack("[sss]", json_get_text(settings, "token_url"),
					json_get_text(settings, "client_id"),
					json_get_text(settings, "refresh_token")));
}

static json_t *unseal(const struct mint_order *order, const struct buffer *row, struct error *err)
{
	if (!row->len)
		return json_object();
	auto_free char *purpose = purpose_of(order);
	scoped(buffer) text = { 0 };
	if (vault_unseal(order->parts->master_key, purpose, buffer_text(row), &text, err) < 0)
		return NULL;
	return json_parse(buffer_bytes(&text), err);
}

static char *seal(const struct mint_order *order, const struct refresh_chain *chain)
{
	// clang-format off
	json_auto_t *state = json_pack("{ss ss si sI sI ss sI sI}",
		"origin", origin_of(order->settings).hex,
		"refresh_token", buffer_text(&chain->refresh_token),
		"rotation", (int)chain->rotation,
		"sent_at", (json_int_t)chain->sent_at,
		"version", (json_int_t)order->version,
		"access_token", buffer_text(&chain->access.value),
		"renew_at", (json_int_t)chain->access.renew_at,
		"usable_until", (json_int_t)chain->access.usable_until);
	// clang-format on
	scoped(buffer) text = { 0 };
	json_write(state, &text);
	auto_free char *purpose = purpose_of(order);
	return vault_seal(order->parts->master_key, purpose, buffer_bytes(&text));
}

int refresh_chain_read(const struct mint_order *order, struct refresh_chain *chain,
		       struct error *err)
{
	if (refresh_token_find(order->parts->db, order->secret_id, &chain->row, err) < 0)
		return -1;
	json_auto_t *state = unseal(order, &chain->row, err);
	if (!state)
		return -1;
	if (!text_equal(json_get_text(state, "origin"), origin_of(order->settings).hex)) {
		buffer_add_text(&chain->refresh_token,
				json_get_text(order->settings, "refresh_token"));
		return 0;
	}
	buffer_add_text(&chain->refresh_token, json_get_text(state, "refresh_token"));
	chain->rotation = (enum rotation)json_get_int(state, "rotation");
	chain->sent_at = json_get_int(state, "sent_at");
	if (json_get_int(state, "version") != order->version)
		return 0;
	buffer_add_text(&chain->access.value, json_get_text(state, "access_token"));
	chain->access.renew_at = json_get_int(state, "renew_at");
	chain->access.usable_until = json_get_int(state, "usable_until");
	return 0;
}

static int check_version(const struct mint_order *order, struct error *err)
{
	scoped(stored_secret) secret = { 0 };
	if (secret_find(order->parts->db, order->org_id, order->secret_id, &secret, err) < 0)
		return -1;
	if (secret.version != order->version)
		return error_set(err, ERR_BUSY, "the secret has just changed");
	return 0;
}

/* Finding `sealed` in the row means that an earlier commit, whose outcome was unknown, has worked.
 */
static int swap(const struct mint_order *order, const struct refresh_chain *chain,
		const char *sealed, struct error *err)
{
	struct db *db = order->parts->db;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, order->secret_id, err) < 0)
		return -1;
	scoped(buffer) row = { 0 };
	if (refresh_token_find(db, order->secret_id, &row, err) < 0)
		return -1;
	if (text_equal(buffer_text(&row), sealed))
		return 0;
	if (!bytes_equal(buffer_bytes(&row), buffer_bytes(&chain->row)))
		return error_set(err, ERR_BUSY, "another node renews the secret");
	if (chain->sent_at && check_version(order, err) < 0)
		return -1;
	if (refresh_token_put(db, order->secret_id, sealed, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

/* Giving up could leave a mark on a token that was never sent, or lose the next token. */
static int save(const struct mint_order *order, struct refresh_chain *chain, struct error *err)
{
	auto_free char *sealed = seal(order, chain);
	while (swap(order, chain, sealed, err) < 0)
		if (!db_wait_to_retry(err))
			return -1;
	buffer_clear(&chain->row);
	buffer_add_text(&chain->row, sealed);
	return 0;
}

int refresh_chain_mark_sent(const struct mint_order *order, struct refresh_chain *chain,
			    struct error *err)
{
	chain->sent_at = wall_ms();
	if (save(order, chain, err) == 0)
		return 0;
	chain->sent_at = 0;
	return -1;
}

int refresh_chain_settle(const struct mint_order *order, struct refresh_chain *chain,
			 struct error *err)
{
	chain->sent_at = 0;
	return save(order, chain, err);
}
