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

static const char *default_region(void)
{
	const char *region = getenv("AWS_REGION");
	return region && *region ? region : "us-east-1";
}

static int read_identity(const struct buffer *region, struct s3_identity *identity,
			 struct error *err)
{
	const char *name = region->len ? buffer_text(region) : default_region();
	if (!text_copy(identity->region, name) ||
	    !text_made_of(identity->region, LETTERS DIGITS "-_", 1, SIZE_MAX))
		return error_set(err, ERR_INVALID, "the region has a bad name");
	if (READ_VARIABLE("AWS_ACCESS_KEY_ID", true, identity->key_id, err) < 0)
		return -1;
	if (READ_VARIABLE("AWS_SECRET_ACCESS_KEY", true, identity->secret, err) < 0)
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

static bool read_host(const char *url, struct s3_address *address)
{
	address->is_secure = text_after(url, "https://");
	const char *host = text_after(url, address->is_secure ? "https://" : "http://");
	if (!host)
		return false;
	int length = (int)strcspn(host, "/");
	if (!length || !text_among(host + length, STRINGS("", "/")))
		return false;
	if (!text_print(address->host, "%.*s", length, host))
		return false;
	const char *default_port = address->is_secure ? "443" : "80";
	struct error unused;
	return endpoint_parse(address->host, default_port, &address->endpoint, &unused) == 0;
}

static int use_endpoint(const char *url, const char *bucket, struct s3_address *address,
			struct error *err)
{
	if (!read_host(url, address))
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
	for (const char *at = query; *at;) {
		const char *value = text_after(at, "region=") ?: text_after(at, "endpoint=");
		if (!value || !*value || *value == '&')
			return false;
		at += strcspn(at, "&");
		if (*at == '&')
			at++;
	}
	return true;
}

static bool read_query(const char *query, struct buffer *region, struct buffer *endpoint)
{
	struct error unused;
	if (!query)
		return true;
	if (!has_only_known_parameters(query))
		return false;
	if (query_get(query, "region", region, &unused) < 0)
		return false;
	return query_get(query, "endpoint", endpoint, &unused) >= 0;
}

int s3_address_parse(const char *url, struct s3_address *address, struct error *err)
{
	*address = (struct s3_address){ 0 };
	auto_free char *copy = xstrdup(text_after(url, "s3://"));
	char *query = copy;
	char *prefix = strsep(&query, "?");
	const char *bucket = strsep(&prefix, "/");
	scoped(buffer) region = { 0 }, endpoint = { 0 };
	if (!text_made_of(bucket, LETTERS DIGITS "._-", 3, 63) ||
	    !read_query(query, &region, &endpoint))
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
