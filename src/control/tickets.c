#include "control/tickets.h"

#include <openssl/crypto.h>

#include "base/cipher.h"
#include "control/private.h"
#include "control/sessions.h"
#include "store/tickets.h"

#define HOLDERS_PER_STEP 128

/* It looks like a session's token, so that ingress keeps it from guests too. */
struct ticket ticket_of(const struct control *control, enum ticket_kind kind,
			const char *sandbox_id, const char *key_id)
{
	const struct master_key *key = &control->options.master_key;
	char meaning[2 * ID_SIZE + 16];
	struct digest hex;
	text_print(meaning, "ticket %d %s %s", kind, sandbox_id, key_id);
	struct mac seal = mac_of(bytes_of(key->bytes, sizeof(key->bytes)), meaning);
	hex_encode(bytes_of(seal.bytes, ID_DIGITS / 2), hex.hex);
	struct ticket ticket;
	text_print(ticket.text, STREAM_TOKEN_PREFIX "%s%s%s", id_digits(sandbox_id).text,
		   id_digits(key_id).text, hex.hex);
	return ticket;
}

int tickets_issue(struct control *control, const struct caller *caller, const char *sandbox_id,
		  struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct ticket_holder holder;
	text_copy(holder.sandbox_id, sandbox_id);
	text_copy(holder.key_id, caller->key_id);
	if (transaction_begin(&transaction, control->db, LAZY, err) < 0 ||
	    ticket_holder_put(control->db, &holder, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

struct search {
	const struct control *control;
	bool (*fits)(void *context, const struct ticket *);
	void *context;
	struct ticket_holder last;
	struct records holders; /* of the current step */
	struct ticket ticket;
	bool is_found;
};

static void search_clear(struct search *search)
{
	records_clear(&search->holders);
}

static int try_holders(void *context, struct error *err)
{
	struct search *search = context;
	const struct ticket_holder *holders = search->holders.items;
	for (size_t i = 0; i < search->holders.count && !search->is_found; i++) {
		search->last = holders[i];
		search->ticket = ticket_of(search->control, TICKET_TO_EVERYTHING,
					   holders[i].sandbox_id, holders[i].key_id);
		search->is_found = search->fits(search->context, &search->ticket);
	}
	return 0;
}

static int take_step(struct search *search, const char *sandbox_id, struct error *err)
{
	records_clear(&search->holders);
	if (ticket_holder_list(search->control->db, sandbox_id, &search->last, HOLDERS_PER_STEP,
			       &search->holders, err) < 0)
		return -1;
	return fiber_offload(try_holders, search, err);
}

/* Anybody may ask for a search of all sandboxes. So those take turns, step by step: together they
 * cost one worker, and a long one delays a short one by little. */
static int take_step_in_turn(struct search *search, struct error *err)
{
	static struct gate turn;
	HOLD_GATE(&turn);
	return take_step(search, "", err);
}

int tickets_search(struct control *control, const char *sandbox_id,
		   bool (*fits)(void *context, const struct ticket *), void *context,
		   struct ticket *found, struct error *err)
{
	scoped(search) search = { control, fits, context, BEFORE_FIRST_HOLDER };
	do {
		int result = *sandbox_id ? take_step(&search, sandbox_id, err)
					 : take_step_in_turn(&search, err);
		if (result < 0 || fiber_carry_on(err) < 0)
			return -1;
	} while (!search.is_found && search.holders.count == HOLDERS_PER_STEP);
	if (!search.is_found)
		return error_set(err, ERR_UNAUTHORIZED, "invalid signature");
	*found = search.ticket;
	return 0;
}

int tickets_authenticate(struct control *control, enum ticket_kind kind, const char *text,
			 struct caller *caller, struct id *sandbox_id, struct error *err)
{
	const char *digits = text_after(text, STREAM_TOKEN_PREFIX);
	struct id key_id;
	if (!text_made_of(digits, LOWER_HEX, 3 * ID_DIGITS, 3 * ID_DIGITS) ||
	    !id_of_digits("sbx_", bytes_of(digits, ID_DIGITS), sandbox_id) ||
	    !id_of_digits("key_", bytes_of(digits + ID_DIGITS, ID_DIGITS), &key_id) ||
	    CRYPTO_memcmp(ticket_of(control, kind, sandbox_id->text, key_id.text).text, text,
			  strlen(text)) != 0)
		return error_set(err, ERR_UNAUTHORIZED, "the access token is missing or wrong");

	struct api_key key = { 0 };
	if (check_not_revoked(control->db, key_id.text, "", "", err) < 0 ||
	    api_key_find(control->db, key_id.text, &key, err) < 0)
		return -1;
	*caller = caller_of_key(&key);
	return 0;
}
