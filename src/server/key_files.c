#include "server/key_files.h"

#include <openssl/crypto.h>

#include "base/file.h"

#define MASTER_KEY_FILE "master.key"
#define BLANKS " \t\r\n"

static int read_trimmed(int dir, const char *path, struct buffer *text, struct error *err)
{
	if (file_read(dir, path, text, err) < 0)
		return -1;
	buffer_drop(text, text_mark_length(buffer_text(text)));
	buffer_drop(text, strspn(buffer_text(text), BLANKS));
	while (text->len && strchr(BLANKS, text->at[text->len - 1]))
		text->at[--text->len] = 0;
	return 0;
}

int read_secret_file(const char *flag, const char *path, struct buffer *word, struct error *err)
{
	if (!path)
		return error_set(err, ERR_INVALID, "this role needs %s FILE", flag);
	if (read_trimmed(AT_FDCWD, path, word, err) < 0)
		return error_wrap(err, "%s", flag);
	if (strlen(buffer_text(word)) == word->len &&
	    text_made_of(buffer_text(word), LETTERS DIGITS "._~+/=-", 32, 256))
		return 0;
	return error_set(err, ERR_INVALID,
			 "%s: %s must hold 32 to 256 letters, digits or . _ ~ + / = -, as from "
			 "`openssl rand -hex 32`",
			 flag, path);
}

static int ensure_master_key(int folder, struct error *err)
{
	if (!file_is_absent(folder, MASTER_KEY_FILE))
		return 0;
	struct path line = path_of("%s\n", secret_new("").text);
	return file_replace(folder, MASTER_KEY_FILE, bytes_of_text(line.text), 0600, err);
}

int read_master_key(const char *path, const struct data_dir *dir, struct master_key *key,
		    struct error *err)
{
	int folder = path ? AT_FDCWD : dir->lock;
	const char *name = path ? path : MASTER_KEY_FILE;
	if (!path && ensure_master_key(folder, err) < 0)
		return error_wrap(err, "the master key");
	scoped(buffer) text = { 0 };
	if (read_trimmed(folder, name, &text, err) < 0)
		return error_wrap(err, "the master key");

	size_t size = 0;
	if (!OPENSSL_hexstr2buf_ex(key->bytes, sizeof(key->bytes), &size, buffer_text(&text), 0) ||
	    size != sizeof(key->bytes))
		return error_set(err, ERR_INVALID,
				 "%s must hold 64 hex digits, as from `openssl rand -hex 32`",
				 name);
	return 0;
}
