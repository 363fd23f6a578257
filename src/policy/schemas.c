#include "policy/schemas.h"

#include "schema/tables.h"

#define PORT RANGE(1, UINT16_MAX)

// clang-format off
static const struct schema selector_schema = { TYPE_STRICT_OBJECT, "Selector",
	"Some destinations. It has exactly one of `domain`, `wildcard_domain`, `ip`, `cidr`, `git` "
	"and `sandbox`.",
	FIELDS(
	{ "domain", STRING, "One host name, such as `api.example.com`." },
	{ "wildcard_domain", STRING, "Every name under a domain, written as `*.example.com`." },
	{ "ip", STRING, "One IP address." },
	{ "cidr", STRING, "A range of IP addresses, such as `203.0.113.0/24`." },
	{ "git", STRING,
	  "Cloning and fetching a repository, or all under an owner, written as `HOST/PATH`." },
	{ "sandbox", LENGTH(1, 256),
	  "Another sandbox, by its id or its name. The server stores the id." },
	{ "name", LENGTH(1, 200),
	  "With `sandbox`, the guest reaches it at `NAME.sandbox.internal`. By default, this is that "
	  "sandbox's name." },
	{ "ports", ARRAY_OF(PORT, LIMITS(1, SELECTOR_PORTS_MAX)),
	  "The ports that it covers.", CHECK_TYPE_ONLY },
	{ "port", PORT, "A single port, in place of `ports`." },
	{ "methods", ARRAY_OF(STRING, LIMITS(1, RULE_METHODS_MAX)),
	  "Covers only HTTP requests with these methods, which are written in upper case." },
	{ "paths", ARRAY_OF(STRING, LIMITS(1, SELECTOR_PATHS_MAX)),
	  "Covers only HTTP requests for these paths and those under them." },
	{ "write", BOOLEAN, "With `git`, whether it covers pushing too." },
	{ "branches", ARRAY_OF(STRING, LIMITS(1, 64)),
	  "With `write`, covers only pushes to these branches. A name may end in `*`." },
) };

const struct schema selectors_schema = { TYPE_ARRAY, .items = &selector_schema, LIMITS(0, 1024) };

static const struct schema destination_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "exact_host", STRING, "One host name. Give this or `wildcard_host`." },
	{ "wildcard_host", STRING, "Every name under a domain, written as `*.example.com`." },
	{ "port", PORT, "The port.", .preset = "443" },
	{ "path_prefix", STRING, "Covers only this path and those under it." },
) };

static const struct schema header_binding_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "header_name", STRING, "The header to set.", REQUIRED },
	{ "secret", STRING, "The name of the secret to put in it." },
	{ "credential_reference_id", UUID, "The secret's id, in place of its name." },
	{ "value_template", STRING,
	  "The header's value, with `${secret}` once where the secret goes." },
	{ "basic_username", STRING,
	  "Sends Basic authentication, with the secret as this user's password." },
	{ "value", STRING,
	  "Plain text, in place of a secret. That of a credential header is shown as `[hidden]`, "
	  "which an update may send back to keep it." },
) };

static const struct schema placeholder_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "env", STRING,
	  "The environment variable that holds the placeholder.", NEEDED | CHECK_TYPE_ONLY },
	{ "secret", STRING, "The name of the secret that replaces the placeholder." },
	{ "credential_reference_id", UUID, "The secret's id, in place of its name." },
) };

static const struct schema rule_schema = { TYPE_STRICT_OBJECT, "CredentialRule",
	"Says which secrets the gateway puts into requests to one destination.", FIELDS(
	{ "rule_id", LENGTH(1, 128),
	  "Your name for the rule, which the audit log shows.", REQUIRED },
	{ "destination", &destination_schema, "The requests that the rule covers.", REQUIRED },
	{ "supported_http_methods", ARRAY_OF(STRING, LIMITS(1, RULE_METHODS_MAX)),
	  "Covers only these methods, which are written in upper case.", CHECK_TYPE_ONLY },
	{ "final", BOOLEAN, "If true, no later rule applies where this one does." },
	{ "exclusive", BOOLEAN,
	  "If true, a request to this host that carries any other credential is refused." },
	{ "credential_header_bindings", ARRAY_OF(&header_binding_schema),
	  "Headers that the gateway sets." },
	{ "credential_placeholders", ARRAY_OF(&placeholder_schema),
	  "Placeholders that the gateway replaces with secrets." },
	{ "aws_signature", STRICT_OBJECT(
		{ "secret", STRING, "The name of a secret of the kind `aws`." },
		{ "credential_reference_id", UUID, "The secret's id, in place of its name." },
	  ), "Has the gateway sign anew what the guest has signed with AWS's placeholders." },
) };

const struct schema read_only_schema = { TYPE_STRICT_OBJECT, "ReadOnlyNetwork",
	"Refuses whatever could change the world: all but GET, HEAD, OPTIONS and git fetches, and "
	"every connection that the gateway cannot see into. It allows nothing by itself.", FIELDS(
	{ "except", &selectors_schema, "The destinations that this does not apply to." },
) };

const struct schema network_policy_schema = { TYPE_STRICT_OBJECT, "NetworkPolicy",
	"What a sandbox may connect to, and which secrets its requests get.",
	 FIELDS(
	{ "version", CHOICE("v1"), "The version of this format." },
	{ "egress", STRICT_OBJECT(
		{ "default_action", CHOICE("allow", "deny", "ask"),
		  "What happens to a destination that neither list covers. With `ask`, a person decides.", .preset = "deny" },
		{ "allow", &selectors_schema, "The destinations that are allowed." },
		{ "deny", &selectors_schema,
		  "The destinations that are denied, even if `allow` covers them." },
	  ), "The rules for outbound connections." },
	{ "tls_interception", CHOICE("on", "off"),
	  "Whether the gateway decrypts TLS, which it must do to insert secrets.", .preset = "on" },
	{ "tls_interception_exemptions", &selectors_schema,
	  "The destinations whose TLS is not decrypted." },
	{ "network_credential_rules", ARRAY_OF(&rule_schema, LIMITS(0, 256)),
	  "The rules that put secrets into requests, in order." },
	{ "read_only", &read_only_schema, "Limits all that the other rules allow to reading." },
	{ "profiles", ARRAY_OF(STRING),
	  "The names of the operator's profiles that also apply.", CHECK_TYPE_ONLY },
) };

const struct schema profile_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "mandatory", BOOLEAN, "Whether the profile applies to every sandbox." },
	{ "allow", &selectors_schema, "Further destinations that are allowed." },
	{ "deny", &selectors_schema, "Further destinations that are denied." },
	{ "only", &selectors_schema, "No destination outside this list is allowed." },
	{ "tls_interception", CHOICE("on", "off"),
	  "With `on`, a sandbox cannot turn interception off." },
	{ "tls_interception_exemptions", &selectors_schema,
	  "The destinations whose TLS is not decrypted." },
) };
// clang-format on
