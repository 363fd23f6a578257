#include "control/sessions/sandbox_tokens.h"

#include <openssl/crypto.h>

#include "base/alloc.h"
#include "base/cipher.h"
#include "base/fiber.h"
#include "control/sessions/session_tokens.h"
#include "store/tables/accounts/token_holders.h"

#define HOLDERS_PER_STEP 128

struct sandbox_tokens {
	struct db *db;
	const struct master_key *master_key;
	struct semaphore searching;
};

struct sandbox_tokens *sandbox_tokens_new(struct db *db, const struct master_key *master_key)
{
	struct sandbox_tokens *tokens = xzalloc(sizeof(*tokens));
	*tokens = (struct sandbox_tokens){ db, master_key };
	return tokens;
}

/* It looks like a session's token, so that ingress keeps it from guests too. */
struct sandbox_token sandbox_token_of(const struct sandbox_tokens *tokens,
				      enum sandbox_token_kind kind, const char *sandbox_id,
				      const char *key_id)
{
	const struct master_key *key = tokens->master_key;
	char meaning[2 * ID_SIZE + 16];
	struct digest hex;
	text_print(meaning, "ticket %d %s %s", kind, sandbox_id, key_id);
	struct mac seal = mac_of(bytes_of(key->bytes, sizeof(key->bytes)), meaning);
	hex_encode(bytes_of(seal.bytes, ID_DIGITS / 2), hex.hex);
	struct sandbox_token token;
	text_print(token.text, STREAM_TOKEN_PREFIX "%s%s%s", id_digits(sandbox_id).text,
		   id_digits(key_id).text, hex.hex);
	return token;
}

int sandbox_tokens_issue(struct sandbox_tokens *tokens, const struct caller *caller,
			 const char *sandbox_id, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct token_holder holder;
	text_copy(holder.sandbox_id, sandbox_id);
	text_copy(holder.key_id, caller->key_id);
	if (transaction_begin(&transaction, tokens->db, LAZY, sandbox_id, err) < 0 ||
	    token_holder_put(tokens->db, &holder, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

struct search {
	struct sandbox_tokens *tokens;
	bool (*fits)(void *context, const struct sandbox_token *);
	void *context;
	struct token_holder last;
	struct records holders; /* of the current step */
	struct sandbox_token token;
	bool is_found;
};

static void search_clear(struct search *search)
{
	records_clear(&search->holders);
}

static int try_holders(void *context, struct error *err)
{
	struct search *search = context;
	const struct token_holder *holders = search->holders.items;
	for (size_t i = 0; i < search->holders.count && !search->is_found; i++) {
		search->last = holders[i];
		search->token = sandbox_token_of(search->tokens, TOKEN_FOR_EVERYTHING,
						 holders[i].sandbox_id, holders[i].key_id);
		search->is_found = search->fits(search->context, &search->token);
	}
	return 0;
}

static int take_step(struct search *search, const char *sandbox_id, struct error *err)
{
	records_clear(&search->holders);
	if (token_holder_list(search->tokens->db, sandbox_id, &search->last, HOLDERS_PER_STEP,
			      &search->holders, err) < 0)
		return -1;
	return fiber_offload(try_holders, search, err);
}

/* Anybody may ask for a search of all sandboxes. So those take turns, step by step: together they
 * cost one worker, and a long one delays a short one by little. */
static int take_step_in_turn(struct search *search, const char *sandbox_id, struct error *err)
{
	if (*sandbox_id)
		return take_step(search, sandbox_id, err);
	HOLD_SEMAPHORE(&search->tokens->searching);
	return take_step(search, "", err);
}

int sandbox_tokens_search(struct sandbox_tokens *tokens, const char *sandbox_id,
			  bool (*fits)(void *context, const struct sandbox_token *), void *context,
			  struct sandbox_token *found, struct error *err)
{
	scoped(search) search = { tokens, fits, context, BEFORE_FIRST_HOLDER };
	do {
		if (take_step_in_turn(&search, sandbox_id, err) < 0 ||
		    fiber_check_interrupt(err) < 0)
			return -1;
	} while (!search.is_found && search.holders.count == HOLDERS_PER_STEP);
	if (!search.is_found)
		return error_set(err, ERR_UNAUTHORIZED, "invalid signature");
	*found = search.token;
	return 0;
}

int sandbox_tokens_authenticate(struct sandbox_tokens *tokens, enum sandbox_token_kind kind,
				const char *text, struct caller *caller, struct id *sandbox_id,
				struct error *err)
{
	const char *digits = text_after(text, STREAM_TOKEN_PREFIX);
	struct id key_id;
	if (!text_made_of(digits, LOWER_HEX, 3 * ID_DIGITS, 3 * ID_DIGITS) ||
	    !id_of_digits("sbx_", bytes_of(digits, ID_DIGITS), sandbox_id) ||
	    !id_of_digits("key_", bytes_of(digits + ID_DIGITS, ID_DIGITS), &key_id) ||
	    CRYPTO_memcmp(sandbox_token_of(tokens, kind, sandbox_id->text, key_id.text).text, text,
			  strlen(text)) != 0)
		return error_set(err, ERR_UNAUTHORIZED, "the access token is missing or wrong");

	struct api_key key = { 0 };
	if (check_key_not_revoked(tokens->db, key_id.text, err) < 0 ||
	    api_key_find(tokens->db, key_id.text, &key, err) < 0)
		return -1;
	*caller = caller_of_key(&key);
	return 0;
}
