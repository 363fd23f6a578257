#include "server/service.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "api/access_log.h"
#include "base/fd.h"
#include "base/log.h"
#include "server/key_files.h"

int service_setup(const struct service_flags *flags, struct digest *metrics_token,
		  struct error *err)
{
	if (text_equal(flags->log_format, "json"))
		log_as_json();
	else if (flags->log_format && !text_equal(flags->log_format, "text"))
		return error_set(err, ERR_INVALID, "--log-format is text or json, not '%s'",
				 flags->log_format);
	access_log_open(!flags->no_request_log);
	if (!flags->metrics_token)
		return 0;
	scoped(buffer) token = { 0 };
	if (read_secret_file("--metrics-token", flags->metrics_token, &token, err) < 0)
		return -1;
	*metrics_token = digest_of(buffer_bytes(&token));
	return 0;
}

/* The protocol is that of sd_notify(3). A leading @ means the abstract namespace. */
void service_notify_ready(void)
{
	static const char message[] = "READY=1";
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { AF_UNIX };
	if (!path || !text_copy(address.sun_path, path))
		return;
	if (*path == '@')
		address.sun_path[0] = 0;
	auto_fd int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || sendto(fd, message, strlen(message), 0, (struct sockaddr *)&address,
			     offsetof(struct sockaddr_un, sun_path) + strlen(path)) < 0)
		log_warning("cannot tell systemd at %s that the server has started", path);
	unsetenv("NOTIFY_SOCKET");
}
