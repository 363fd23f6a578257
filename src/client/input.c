#include "client/input.h"

#include <inttypes.h>

#include "base/fiber.h"

#define RETRY_WAIT 250

int client_send_input(struct client *client, const char *process, uint64_t offset,
		      struct bytes data, struct error *err)
{
	struct path route = path_of("%s:input?offset=%" PRIu64 "&close=%s", process, offset,
				    data.len ? "false" : "true");
	struct client_request request = { "POST", route.text, .raw = data };
	while (client_call(client, &request, NULL, err) < 0)
		if (!client_may_retry(err) || !fiber_sleep(RETRY_WAIT))
			return -1;
	return 0;
}
