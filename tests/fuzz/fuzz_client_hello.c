/* A TLS ClientHello. Where OpenSSL reads a server name from it, that is the name that we read. */
#include <openssl/ssl.h>

#include "fuzz.h"
#include "gateway/client_hello.h"
#include "gateway/sniff.h"

static int compare_names(SSL *tls, int *alert, void *unused)
{
	const char *ours = SSL_get_app_data(tls),
		   *theirs = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
	char name[NAME_SIZE] = "";
	ENSURE(!theirs || name_normalise(bytes_of_text(theirs), name));
	ENSURE(text_equal(name, ours));
	return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static void ask_openssl(struct bytes hello, char *name)
{
	static SSL_CTX *context;
	if (!context) {
		context = SSL_CTX_new(TLS_server_method());
		SSL_CTX_set_tlsext_servername_callback(context, compare_names);
	}
	SSL *tls = SSL_new(context);
	SSL_set_app_data(tls, name);
	SSL_set_bio(tls, BIO_new_mem_buf(hello.at, (int)hello.len), BIO_new(BIO_s_null()));
	SSL_accept(tls);
	SSL_free(tls);
}

void fuzz(struct bytes input)
{
	struct error err;
	char name[NAME_SIZE], earlier[NAME_SIZE];
	if (sniff_protocol(input) != PROTOCOL_TLS)
		return;
	enum hello_result found = client_hello_server_name(input, name, &err);
	ENSURE(found != HELLO_INCOMPLETE || input.len <= CLIENT_HELLO_MAX);
	/* What follows a hello changes nothing. */
	if (client_hello_server_name(bytes_of(input.at, input.len * 3 / 4), earlier, &err) ==
	    HELLO_COMPLETE)
		ENSURE(found == HELLO_COMPLETE && text_equal(name, earlier));
	if (found == HELLO_COMPLETE)
		ask_openssl(input, name);
}
