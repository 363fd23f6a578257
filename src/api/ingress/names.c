#include "api/ingress/names.h"

struct port_name port_name_of(const char *sandbox_id, uint16_t port, const char *domain)
{
	struct port_name name;
	text_print(name.text, "%u-sbx-%s.%s", port, sandbox_id + strlen("sbx_"), domain);
	return name;
}

bool port_name_parse(const char *authority, const char *domain, struct grant *grant)
{
	struct port_name name;
	if (!authority || !text_print(name.text, "%.*s", (int)strcspn(authority, ":"), authority))
		return false;
	text_make_lower(name.text);
	char *rest = name.text, *id = strsep(&rest, "."), *digits = strsep(&id, "-");
	const char *tail = text_after(rest, wildcard_domain_of(domain).text);
	tail = tail ? tail : text_after(rest, domain);
	uint64_t port;
	if (!tail || !text_among(tail, STRINGS("", ".")) || !id || !text_to_u64(digits, &port) ||
	    !port || port > UINT16_MAX)
		return false;
	*grant = (struct grant){ .port = (uint16_t)port };
	id += text_after(id, "sbx_") || text_after(id, "sbx-") ? strlen("sbx_") : 0;
	struct id whole;
	if (id_of_digits("sbx_", bytes_of_text(id), &whole))
		text_copy(grant->sandbox_id, whole.text);
	else
		text_print(grant->sandbox_id, "sbx_%s", id);
	return id_valid(grant->sandbox_id, "sbx_");
}

bool port_name_is_bare(const char *authority)
{
	return strspn(authority + strcspn(authority, "-"), "-" LOWER_HEX) == 1 + ID_DIGITS;
}

struct port_name wildcard_domain_of(const char *domain)
{
	struct port_name name;
	text_print(name.text, "%s%s", strchr(domain, '.') ? "" : "sbx.", domain);
	return name;
}
