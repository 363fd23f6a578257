#include "api/native/messages.h"

#include "api/native/files/file_views.h"
#include "api/native/schemas.h"
#include "api/native/sessions/session_view.h"
#include "schema/tables.h"

// clang-format off
const struct schema command_schema = { TYPE_VIEW, "Command",
	"A command's session, with the means to attach to it.", FIELDS(
	{ "session_id", &session_id_schema, "The id of the command's session." },
	{ "process_id", STRING, "The id of its process, which is the same." },
	{ "sandbox_id", &sandbox_id_schema, "The sandbox's id." },
	{ "state", &session_state_schema, "The session's state." },
	{ "attach", &attach_schema, "How to attach to its stream." },
	{ "created_at", TIME, "When it was created." },
	{ "updated_at", TIME, "When it last changed." },
	{ "expires_at", TIME, "When the session's lifetime ends." },
) };

const struct schema exit_status_schema = { TYPE_TEXT, "ExitStatus", "How a process ended.",
	.choices = STRINGS("exited", "signaled", "timed_out") };

const struct schema session_event_schema = { TYPE_ONE_OF, "Event",
	"One server-sent event or WebSocket message from the server. Skip types that you do not "
	"know.", VARIANTS(
	VIEW(
		{ "type", CHOICE("command"),
		  "Opens the stream with which a new command is answered." },
		{ "command", &command_schema, "The command." },
	),
	VIEW(
		{ "type", CHOICE("attached"), "Says that the client is attached." },
		{ "session_id", &session_id_schema, "The session's id." },
		{ "route_generation", INTEGER, "Present for SPACE's clients." },
		{ "current_node_id", STRING, "The node that serves the stream." },
	),
	VIEW(
		{ "type", CHOICE("process_started"), "Says that the process has started." },
		{ "process_id", STRING, "The process's id." },
		{ "pid", INTEGER, "Its process number in the guest." },
	),
	VIEW(
		{ "type", CHOICE("stdout", "stderr"), "Carries a piece of output." },
		{ "seq", RANGE(1, NO_MAX), "The piece's number, which rises." },
		{ "data_base64", STRING, "The bytes, in base64." },
	),
	VIEW(
		{ "type", CHOICE("resync_required"), "Says that some events cannot be delivered." },
		{ "reason", CHOICE("cursor_out_of_window", "cursor_replay_unavailable",
		  "file_watch_restarted"), "Why they cannot." },
	),
	VIEW(
		{ "type", CHOICE("process_exited"), "Says that the process has ended." },
		{ "process_id", STRING, "The process's id." },
		{ "status", &exit_status_schema, "How it ended." },
		{ "exit_code", INTEGER,
		  "Its own code, 128 plus the signal's number, or 124 after a timeout." },
		{ "output_truncated", BOOLEAN, "Whether some of its output was dropped." },
		{ "oom_killed", BOOLEAN,
		  "Whether a process of this command was killed for lack of memory." },
		{ "disk_full", BOOLEAN, "Whether the sandbox's disk was full when it ended." },
	),
	VIEW(
		{ "type", CHOICE("error"), "Reports an error." },
		{ "code", CHOICE("process_not_started", "session_not_found", "backend_stream_error",
		  "too_many_unauthenticated_sockets", "attach_deadline_exceeded", "attach_required",
		  "attach_frame_invalid", "invalid_token", "too_many_attached_streams", "forbidden",
		  "session_not_ready", "session_already_attached",
		  "binary_client_frames_not_supported", "already_attached", "invalid_resize",
		  "resize_not_supported", "input_not_supported", "unsupported_session_kind",
		  "internal"), "The kind of error, for programs." },
		{ "message", STRING, "What went wrong, for people." },
		{ "retryable", BOOLEAN, "Whether another attempt may succeed." },
		{ "details", &details_schema, "Further facts about the error.", OPTIONAL },
	),
	VIEW(
		{ "type", CHOICE("closed"), "Ends the stream." },
		{ "reason", CHOICE("backend_closed", "revoked", "error", "client_closed"),
		  "Why it ends." },
	),
	VIEW(
		{ "type", CHOICE("file_event"), "Reports a change to a watched file." },
		{ "seq", INTEGER, "The event's number, which rises." },
		PATH_VIEW_FIELDS("path", "The file's path."),
		{ "kind", &change_kind_schema, "What happened to it." },
	),
	VIEW(
		{ "type", CHOICE("input_accepted", "control_accepted"),
		  "Acknowledges a message from the client." },
		{ "seq", INTEGER, "That message's `seq`." },
	),
) };

#define SEQ_FIELD { "seq", INTEGER, "A number that the acknowledgement repeats." }

const struct schema client_message_schema = { TYPE_ONE_OF, "ClientMessage",
	"One WebSocket message from the client.", VARIANTS(
	OBJECT(
		{ "type", CHOICE("attach"),
		  "Comes first, if the handshake had no token.", REQUIRED },
		{ "token", STRING, "The session token.", REQUIRED },
	),
	OBJECT(
		{ "type", CHOICE("input"), "Writes to the process's standard input.", REQUIRED },
		SEQ_FIELD,
		{ "data_base64", STRING, "The bytes, in base64.", REQUIRED },
	),
	OBJECT(
		{ "type", CHOICE("signal"), "Signals the process's group.", REQUIRED },
		SEQ_FIELD,
		{ "signal", &signal_schema, "The signal's number.", REQUIRED },
	),
	OBJECT(
		{ "type", CHOICE("close_stdin", "heartbeat", "close"),
		  "Closes standard input, shows that the client is alive, or ends the stream.",
		  REQUIRED },
		SEQ_FIELD,
	),
	OBJECT(
		{ "type", CHOICE("resize"), "Resizes the terminal.", REQUIRED },
		{ "cols", RANGE(1, UINT16_MAX), "The number of columns.", REQUIRED },
		{ "rows", RANGE(1, UINT16_MAX), "The number of rows.", REQUIRED },
	),
) };
// clang-format on
