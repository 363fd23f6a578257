#include "agent/identity.h"

#include <errno.h>
#include <linux/random.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>

#include "base/file.h"
#include "wire/agent_protocol.h"

/* The device is opened once, so that a guest which tidies /dev can still be given its identity. */
static int random_device = -1;

struct name_file {
	const char *name; /* in /etc */
	int fd;
	bool is_mounted;
};
static struct name_file host_name_file = { "hostname", -1 };
static struct name_file machine_id_file = { "machine-id", -1 };
static struct name_file hosts_file = { "hosts", -1 };

static struct path source_of(const struct name_file *file)
{
	return path_of(GUEST_MEMORY_FOLDER "/%s", file->name);
}

static int create_name_file(struct name_file *file, struct error *err)
{
	struct path source = source_of(file);
	file->fd = open(source.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
	if (file->fd < 0)
		return error_sys(err, "create %s", source.text);
	return 0;
}

/* The file is mounted from memory, as in a container: names then never reach the disk, can be set
 * when that is full, and cost a create no trip through the file system's journal. */
static void mount_name_file(struct name_file *file)
{
	if (file->is_mounted)
		return;
	file->is_mounted = true;
	struct path source = source_of(file);
	struct path target = path_of("/etc/%s", file->name);
	/* Whatever a user has done to /etc, the disk must still boot. */
	mknod(target.text, S_IFREG | 0644, 0);
	if (mount(source.text, target.text, NULL, MS_BIND, NULL) < 0)
		fprintf(stderr, "airlock-agent: mount %s: %m\n", target.text);
}

int identity_init(struct error *err)
{
	random_device = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
	if (random_device < 0)
		return error_sys(err, "open /dev/urandom");
	struct name_file *const files[] = { &host_name_file, &machine_id_file, &hosts_file };
	FOREACH(file, files)
		if (create_name_file(*file, err) < 0)
			return -1;
	mount_name_file(&host_name_file);
	/* A container's image leaves its hosts to whoever runs it, and keeps its machine id to
	 * itself. */
	struct stat hosts;
	bool is_container = stat("/etc/hosts", &hosts) < 0 || !hosts.st_size;
	mount_name_file(is_container ? &hosts_file : &machine_id_file);
	return 0;
}

void identity_show_machine_id(void)
{
	mount_name_file(&machine_id_file);
}

int identity_refresh(struct bytes entropy, uint64_t unix_ns)
{
	struct {
		int bits, length;
		uint8_t seed[64];
	} pool = { 8 * sizeof(pool.seed), sizeof(pool.seed), { 0 } };
	if (entropy.len != sizeof(pool.seed)) {
		errno = EINVAL;
		return -1;
	}
	memcpy(pool.seed, entropy.at, entropy.len);

	if (ioctl(random_device, RNDADDENTROPY, &pool) < 0)
		return -1;
	/* Adding entropy alone would leave the generator's key as it is for up to a minute. */
	if (ioctl(random_device, RNDRESEEDCRNG) < 0)
		return -1;
	struct timespec now = { (time_t)(unix_ns / 1000000000), (long)(unix_ns % 1000000000) };
	return clock_settime(CLOCK_REALTIME, &now);
}

static int rewrite(const struct name_file *file, const char *text)
{
	struct path line = path_of("%s\n", text);
	size_t length = strlen(line.text);
	if (pwrite(file->fd, line.text, length, 0) < 0)
		return -1;
	return ftruncate(file->fd, (off_t)length);
}

int identity_set_names(const char *host_name, const char *machine_id)
{
	if (sethostname(host_name, strlen(host_name)) < 0)
		return -1;
	if (rewrite(&host_name_file, host_name) < 0)
		return -1;
	struct path hosts = path_of("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s", host_name);
	if (hosts_file.is_mounted && rewrite(&hosts_file, hosts.text) < 0)
		return -1;
	return rewrite(&machine_id_file, machine_id);
}
