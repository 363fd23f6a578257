#include "policy/request.h"

#include "policy/path.h"

#define METHOD_MAX 32

/* Some APIs have a parameter `method` for other ends, so that one counts only with such a value. */
static bool parameter_overrides_method(const char *letters, const char *value)
{
	if (text_equal(letters, "method"))
		return text_among_any_case(value,
					   STRINGS("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE",
						   "OPTIONS", "TRACE", "MERGE", "PURGE", "LINK",
						   "UNLINK", "COPY", "MOVE"));
	return text_among(letters, STRINGS("httpmethod", "xhttpmethod", "methodoverride",
					   "xmethodoverride", "xhttpmethodoverride"));
}

struct request_facts request_facts_of(const char *method, const char *target)
{
	return (struct request_facts){
		.method = method,
		.target = target,
		.has_plain_path = path_is_plain(target),
		.overrides_method = query_has_parameter(target, parameter_overrides_method),
	};
}

/* Some servers take an underscore for a hyphen. */
bool header_overrides_method(const char *name)
{
	char plain[sizeof("x-http-method-override")];
	if ((*name != 'x' && *name != 'X') || !text_copy(plain, name))
		return false;
	for (char *at = plain; *at; at++)
		if (*at == '_')
			*at = '-';
	return text_among_any_case(
		plain, STRINGS("x-http-method-override", "x-http-method", "x-method-override"));
}

bool method_is_valid(const char *method)
{
	return text_made_of(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-", 1, METHOD_MAX);
}

/* Those of IANA's registry, and a few that well-known servers add. */
bool method_is_known(const char *method)
{
	return text_among(method,
			  STRINGS("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS",
				  "TRACE", "CONNECT", "QUERY", "ACL", "BASELINE-CONTROL", "BIND",
				  "CHECKIN", "CHECKOUT", "COPY", "LABEL", "LINK", "LOCK", "MERGE",
				  "MKACTIVITY", "MKCALENDAR", "MKCOL", "MKREDIRECTREF",
				  "MKWORKSPACE", "MOVE", "ORDERPATCH", "PROPFIND", "PROPPATCH",
				  "REBIND", "REPORT", "SEARCH", "UNBIND", "UNCHECKOUT", "UNLINK",
				  "UNLOCK", "UPDATE", "UPDATEREDIRECTREF", "VERSION-CONTROL", "BAN",
				  "LIST", "PURGE", "SCAN"));
}

static int check_path(const char *path, struct error *err)
{
	if (strchr(path, '*'))
		return error_set(err, ERR_INVALID,
				 "'%.100s' has a *, but a path already covers all that is under it",
				 path);
	if (!path_prefix_is_valid(path))
		return error_set(err, ERR_INVALID,
				 "'%.100s' is no path: that starts with /, has up to %d bytes, and "
				 "has no dot segment, blank, //, \\, ? or #",
				 path, PATH_PREFIX_MAX);
	return 0;
}

int request_filter_parse(const json_t *selector, struct request_filter *filter, struct error *err)
{
	if (member_texts(selector, "methods", &filter->methods, err) < 0)
		return -1;
	if (member_texts(selector, "paths", &filter->paths, err) < 0)
		return -1;
	for (size_t i = 0; i < filter->methods.count; i++)
		if (!method_is_valid(filter->methods.items[i]))
			return error_set(err, ERR_INVALID, "'%.40s' is no method in upper case",
					 filter->methods.items[i]);
	for (size_t i = 0; i < filter->paths.count; i++)
		if (check_path(filter->paths.items[i], err) < 0)
			return -1;
	return 0;
}

void request_filter_clear(struct request_filter *filter)
{
	strings_clear(&filter->methods);
	strings_clear(&filter->paths);
}

bool request_filter_is_empty(const struct request_filter *filter)
{
	return !filter->methods.count && !filter->paths.count;
}

static bool any_path(const struct strings *prefixes, const char *target,
		     bool (*is_under)(const char *target, const char *prefix))
{
	for (size_t i = 0; i < prefixes->count; i++)
		if (is_under(target, prefixes->items[i]))
			return true;
	return false;
}

static bool covers_path(const struct strings *paths, const struct request_facts *request)
{
	if (!paths->count)
		return true;
	return request->has_plain_path && any_path(paths, request->target, path_is_under);
}

static bool covers_method(const struct strings *methods, const struct request_facts *request)
{
	if (!methods->count)
		return true;
	return !request->overrides_method && strings_contain(methods, request->method);
}

bool request_filter_covers(const struct request_filter *filter, const struct request_facts *request)
{
	return covers_path(&filter->paths, request) && covers_method(&filter->methods, request);
}

static bool may_cover_path(const struct strings *paths, const struct request_facts *request)
{
	if (!paths->count || !request->has_plain_path)
		return true;
	return any_path(paths, request->target, path_may_be_under);
}

/* Most servers answer a HEAD by running their code for GET. */
static bool may_cover_method(const struct strings *methods, const struct request_facts *request)
{
	if (!methods->count || request->overrides_method)
		return true;
	if (strcasecmp(request->method, "HEAD") == 0 && strings_contain(methods, "GET"))
		return true;
	return text_among_any_case(request->method, (const char *const *)methods->items);
}

bool request_filter_may_cover(const struct request_filter *filter,
			      const struct request_facts *request)
{
	return may_cover_method(&filter->methods, request) &&
	       may_cover_path(&filter->paths, request);
}
