/* Every table of routes, in the order of the API reference. */
#include "api/native/route.h"

// clang-format off
const struct route_table *const route_tables[] = {
	&sandbox_routes, &sandbox_list_routes, &policy_routes, &usage_routes, &console_log_routes,
	&operation_routes, &operation_event_routes,
	&snapshot_routes,
	&history_routes, &recording_routes,
	&event_routes, &webhook_routes,
	&command_routes,
	&session_routes, &session_event_routes, &attach_routes,
	&file_routes, &file_write_routes, &transfer_routes, &tracking_routes,
	&volume_routes, &mount_routes, &volume_file_routes, &volume_transfer_routes,
	&port_routes,
	&secret_routes, &audit_routes,
	&approval_routes,
	&template_routes, &build_routes,
	&storage_routes,
	&system_routes, &monitoring_routes,
	&admin_routes, &quota_routes, &pool_routes, &node_routes,
	NULL,
};
// clang-format on
