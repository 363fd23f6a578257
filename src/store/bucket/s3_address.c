#include "store/bucket/s3_address.h"

#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz" DIGITS "-"

static bool is_visible(const char *text)
{
	while (*text > ' ' && *text < 0x7f)
		text++;
	return !*text;
}

static int read_variable(const char *name, bool is_required, char *value, size_t size,
			 struct error *err)
{
	const char *text = getenv(name);
	if (!text || !*text) {
		if (is_required)
			return error_set(err, ERR_INVALID, "%s is not set", name);
		return 0;
	}
	if (!text_format(value, size, "%s", text) || !is_visible(value))
		return error_set(err, ERR_INVALID, "%s is too long, or has a blank or a line break",
				 name);
	return 0;
}
#define READ_VARIABLE(name, is_required, array, err) \
	read_variable(name, is_required, array, sizeof(array), err)

static int read_identity(const struct buffer *region, struct s3_identity *identity,
			 struct error *err)
{
	const char *usual = getenv("AWS_REGION");
	usual = usual && *usual ? usual : "us-east-1";
	if (!text_copy(identity->region, region->len ? buffer_text(region) : usual) ||
	    !text_made_of(identity->region, LETTERS DIGITS "-_", 1, SIZE_MAX))
		return error_set(err, ERR_INVALID, "the region has a bad name");
	if (READ_VARIABLE("AWS_ACCESS_KEY_ID", true, identity->key_id, err) < 0 ||
	    READ_VARIABLE("AWS_SECRET_ACCESS_KEY", true, identity->secret, err) < 0)
		return -1;
	return READ_VARIABLE("AWS_SESSION_TOKEN", false, identity->token, err);
}

/* Servers that keep objects as files disagree on empty and dotted parts, and XML on the rest. */
static bool read_root(const char *path, struct s3_address *address)
{
	scoped(buffer) prefix = { 0 };
	if (!url_decode(bytes_of_text(path), &prefix))
		return false;
	bool is_ended = !prefix.len || prefix.at[prefix.len - 1] == '/';
	auto_free char *whole = xformat("/%s%s", buffer_text(&prefix), is_ended ? "" : "/");
	if (!text_copy(address->root, whole + 1))
		return false;
	text_make_printable(whole);
	return text_equal(address->root, whole + 1) && !strstr(whole, "//") &&
	       !strstr(whole, "/./") && !strstr(whole, "/../");
}

static int use_endpoint(const char *url, const char *bucket, struct s3_address *address,
			struct error *err)
{
	address->is_secure = text_after(url, "https://");
	const char *rest = text_after(url, address->is_secure ? "https://" : "http://");
	int length = rest ? (int)strcspn(rest, "/") : 0;
	if (!length || !text_among(rest + length, STRINGS("", "/")) ||
	    !text_print(address->host, "%.*s", length, rest) ||
	    endpoint_parse(address->host, address->is_secure ? "443" : "80", &address->endpoint,
			   err) < 0)
		return error_set(err, ERR_INVALID, "the endpoint must be http[s]://HOST[:PORT]");
	text_print(address->bucket_path, "/%s", bucket);
	return 0;
}

/* AWS's certificates cover one label, so a bucket with a dot in its name goes into the path. */
static int use_aws(const char *bucket, struct s3_address *address, struct error *err)
{
	const char *region = address->identity.region;
	bool is_label = text_made_of(bucket, NAME_CHARACTERS, 1, SIZE_MAX);
	address->is_secure = true;
	text_print(address->host, "%s%ss3.%s.amazonaws.com%s", is_label ? bucket : "",
		   is_label ? "." : "", region, text_after(region, "cn-") ? ".cn" : "");
	if (!is_label)
		text_print(address->bucket_path, "/%s", bucket);
	return endpoint_parse(address->host, "443", &address->endpoint, err);
}

/* A misspelt or empty endpoint would send requests to AWS. */
static bool has_only_known_parameters(const char *query)
{
	for (const char *at = query; *at; at += *at == '&') {
		const char *value = text_after(at, "region=");
		value = value ? value : text_after(at, "endpoint=");
		if (!value || !*value || *value == '&')
			return false;
		at += strcspn(at, "&");
	}
	return true;
}

int s3_address_parse(const char *url, struct s3_address *address, struct error *err)
{
	*address = (struct s3_address){ 0 };
	auto_free char *copy = xstrdup(text_after(url, "s3://"));
	char *query = copy, *prefix = strsep(&query, "?"), *bucket = strsep(&prefix, "/");
	scoped(buffer) region = { 0 }, endpoint = { 0 };
	if (!text_made_of(bucket, LETTERS DIGITS "._-", 3, 63) ||
	    (query &&
	     (!has_only_known_parameters(query) || query_get(query, "region", &region, err) < 0 ||
	      query_get(query, "endpoint", &endpoint, err) < 0)))
		return error_set(err, ERR_INVALID,
				 "a bucket is s3://BUCKET[/PREFIX][?region=R][&endpoint=URL]");
	if (prefix && !read_root(prefix, address))
		return error_set(err, ERR_INVALID,
				 "the bucket's prefix must be a plain path of at most 512 bytes");
	if (read_identity(&region, &address->identity, err) < 0)
		return -1;
	if (endpoint.len)
		return use_endpoint(buffer_text(&endpoint), bucket, address, err);
	return use_aws(bucket, address, err);
}
