#include "api/native/sessions/session_view.h"

#include "api/native/schemas.h"
#include "control/common/limits.h"
#include "http/url.h"
#include "schema/tables.h"

// clang-format off
const struct schema session_kind_schema = { TYPE_TEXT, "SessionKind", "What a session connects to.",
	.choices = session_kind_names };
const struct schema session_state_schema = { TYPE_TEXT, "SessionState",
	"Where a session is in its life. It is pending until a client first attaches.",
	.choices = STRINGS("pending", "attaching", "open", "closed", "revoked", "failed") };

const struct schema attach_schema = { TYPE_VIEW, "Attach", "How to attach to a session.", FIELDS(
	{ "url", STRING,
	  "The path of its WebSocket or, for a port, the prefix of requests to it." },
	{ "events_url", STRING, "The path of its server-sent events. A port has none.", NULLABLE },
	{ "token", MATCHING("^dpt_[0-9a-f]{64}$"),
	  "The session token, which opens this session only." },
	{ "expires_at", TIME, "When the token expires." },
	{ "token_transport",
	  ARRAY_OF(CHOICE("first_frame", "sec_websocket_protocol", "authorization_header")),
	  "The ways in which the token may be sent." },
) };

const struct schema session_schema = { TYPE_VIEW, "Session",
	"A command, terminal, file watch or port that a client can attach to.", FIELDS(
	{ "id", &session_id_schema, "The session's id." },
	{ "sandbox_id", &sandbox_id_schema, "The sandbox's id." },
	{ "kind", &session_kind_schema, "What it connects to." },
	{ "state", &session_state_schema, "Its current state." },
	{ "reconnect_count", INTEGER, "How often a client has attached after the first time." },
	{ "last_reconnect_reason", ALWAYS_NULL, "Present for SPACE's clients." },
	{ "scopes", ARRAY_OF(STRING), "What its token allows, as `KIND:connect`." },
	{ "target_port", &port_schema, "The port in the guest, if it has one.", NULLABLE },
	{ "target_protocol", STRING, "What that port speaks.", NULLABLE },
	{ "target_path", STRING, "The path that a file watch follows.", NULLABLE },
	{ "attach", &attach_schema,
	  "How to attach. Only the reply that creates the session has it.", NULLABLE },
	{ "last_seq", INTEGER, "How far its last reader got." },
	{ "created_at", TIME, "When it was created." },
	{ "updated_at", TIME, "When it last changed." },
	{ "expires_at", TIME, "When its lifetime ends." },
) };
// clang-format on

// clang-format off
json_t *attach_view(const struct session *session, const struct secret *token)
{
	bool has_port = session_has_port(session);
	return json_pack("{so so? ss so s[s* ss]}",
		"url", json_sprintf("/v1/sessions/%s/%s", session->id, has_port ? "proxy" : "attach"),
		"events_url", has_port ? NULL : json_sprintf("/v1/sessions/%s/events", session->id),
		"token", token->text,
		"expires_at", json_time_or_null(session->token_expires_at),
		"token_transport",
		  has_port && session->protocol != PROTOCOL_TCP ? NULL : "first_frame",
			"sec_websocket_protocol", "authorization_header");
}

json_t *session_view(const struct session *session, const struct secret *token)
{
	scoped(buffer) path = { 0 };
	url_decode(bytes_of_text(session->path ? session->path : ""), &path);
	const char *kind = session_kind_names[session->kind];
	return json_pack("{ss ss ss ss sI sn s[o] so ss? so so? sI so so so}",
		"id", session->id,
		"sandbox_id", session->sandbox_id,
		"kind", kind,
		"state", session_state_name(session),
		"reconnect_count", (json_int_t)greater(session->attaches - 1, 0),
		"last_reconnect_reason",
		"scopes", json_sprintf("%s:connect", kind),
		"target_port", json_int_or_null(session->port),
		"target_protocol", session->port ? port_protocol_names[session->protocol] : NULL,
		"target_path", json_text_or_null(buffer_text(&path)),
		"attach", token ? attach_view(session, token) : NULL,
		"last_seq", (json_int_t)session->last_seq,
		"created_at", json_time_or_null(session->created_at),
		"updated_at", json_time_or_null(session->updated_at),
		"expires_at", json_time_or_null(session->created_at + SESSION_LIFETIME));
}
// clang-format on
