#include "node/storage/recording_files.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/flow.h"

static uint64_t size_of(const struct machine_files *files, const char *name)
{
	struct stat status;
	if (stat(files_path(files, name).text, &status) < 0)
		return 0;
	return (uint64_t)status.st_size;
}

static int cut_torn_end(int fd, struct error *err)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_sys(err, "examine the recording");
	uint64_t whole = recording_whole_size(fd, (uint64_t)status.st_size);
	if (whole < (uint64_t)status.st_size && ftruncate(fd, (off_t)whole) < 0)
		return error_sys(err, "mend the recording");
	return 0;
}

int recording_open_to_append(const struct machine_files *files, const char *name, struct error *err)
{
	auto_fd int fd =
		open(files_path(files, name).text, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0)
		return error_sys(err, "open the recording");
	if (cut_torn_end(fd, err) < 0)
		return -1;
	return fd_take(&fd);
}

int recording_append_input(const struct machine_files *files, struct input_record record,
			   uint64_t limit, struct recording_sizes *sizes, struct error *err)
{
	auto_fd int fd = recording_open_to_append(files, INPUTS_FILE, err);
	if (fd < 0)
		return -1;
	*sizes = (struct recording_sizes){ size_of(files, INPUTS_FILE),
					   size_of(files, TRAFFIC_FILE) };
	record.time_ms = (uint64_t)wall_ms();
	record.traffic_size = sizes->traffic;
	scoped(buffer) out = { 0 };
	input_record_put(&out, &record);
	recording_end_write(&out, sizes->inputs);
	if (sizes->inputs + out.len > limit)
		return error_set(err, ERR_TOO_LARGE, "the recording is full");
	sizes->inputs += out.len;
	struct byte_sink file = sink_of_fd(&fd);
	return file.put(file.context, buffer_bytes(&out), err);
}

static int clone_file(const struct machine_files *files, const char *name, uint64_t size,
		      struct error *err)
{
	auto_fd int from =
		open(path_of("%s/%s", files->source_folder, name).text, O_RDONLY | O_CLOEXEC);
	if (from < 0)
		return errno == ENOENT ? 0 : error_sys(err, "open the recording");
	auto_fd int to =
		open(files_path(files, name).text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (to < 0)
		return error_sys(err, "copy the recording");
	if (file_clone(from, to, err) < 0)
		return -1;
	if (size < size_of(files, name) && ftruncate(to, (off_t)size) < 0)
		return error_sys(err, "copy the recording");
	if (cut_torn_end(to, err) < 0)
		return -1;
	if (fsync(to) < 0)
		return error_sys(err, "sync the recording");
	return 0;
}

int recording_clone(const struct machine_files *files, const struct recording_sizes *sizes,
		    struct error *err)
{
	if (sizes->inputs && clone_file(files, INPUTS_FILE, sizes->inputs, err) < 0)
		return -1;
	if (sizes->traffic && clone_file(files, TRAFFIC_FILE, sizes->traffic, err) < 0)
		return -1;
	return 0;
}
