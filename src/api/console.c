#include "api/console.h"

#include "api/ingress/names.h"
#include "base/alloc.h"

#define HOME "/console/"

/* console/bundle makes these. */
extern unsigned char console_index_html[], console_console_js[], console_console_css[],
	console_icon_svg[];
extern unsigned int console_index_html_len, console_console_js_len, console_console_css_len,
	console_icon_svg_len;

// clang-format off
static const struct asset {
	const char *path, *type;
	const unsigned char *data;
	const unsigned int *length;
} assets[] = {
	{ HOME,               "text/html; charset=utf-8",       console_index_html,  &console_index_html_len },
	{ HOME "console.js",  "text/javascript; charset=utf-8", console_console_js,  &console_console_js_len },
	{ HOME "console.css", "text/css; charset=utf-8",        console_console_css, &console_console_css_len },
	{ HOME "icon.svg",    "image/svg+xml",                  console_icon_svg,    &console_icon_svg_len },
};

static const struct {
	const char *name, *value;
} fields[] = {
	{ "Content-Security-Policy",
	  "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
	  "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
	  "require-trusted-types-for 'script'; trusted-types 'none'" },
	{ "Cross-Origin-Opener-Policy",   "same-origin" },
	{ "Cross-Origin-Resource-Policy", "same-origin" },
	{ "Referrer-Policy",              "no-referrer" },
	{ "Cache-Control",                "no-cache" },
};
// clang-format on

static void send_asset(struct http_call *call, const struct asset *asset)
{
	FOREACH(field, fields)
		http_add_field(call, field->name, field->value);
	http_reply(call, 200, asset->type, bytes_of(asset->data, *asset->length));
}

bool console_serve(struct http_call *call, const struct services *services)
{
	const struct h1_head *head = http_call_head(call);
	/* A port's host name is the guest's origin, where its scripts could read the key. */
	if (!text_among(head->method, STRINGS("GET", "HEAD")) ||
	    port_name_parse(h1_get(head, "Host"), services->domain, &(struct grant){ 0 }))
		return false;
	auto_free char *path = xformat("%.*s", (int)strcspn(head->target, "?"), head->target);
	if (text_among(path, STRINGS("/", "/console"))) {
		http_add_field(call, "Location", HOME);
		http_reply(call, 302, "text/plain", bytes_of_text("The console is at " HOME "\n"));
		return true;
	}
	FOREACH(asset, assets)
		if (text_equal(path, asset->path)) {
			send_asset(call, asset);
			return true;
		}
	return false;
}
