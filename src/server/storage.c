#include "server/storage.h"

#include "base/file.h"
#include "base/log.h"
#include "launcher/cgroup.h"
#include "launcher/installation.h"
#include "loopfs/move.h"
#include "wire/storage_layout.h"

int storage_choice_parse(const char *text, enum storage_choice *choice, struct error *err)
{
	static const char *const names[] = {
		[STORAGE_AUTO] = "auto",
		[STORAGE_LOOP] = "loop",
		[STORAGE_PLAIN] = "plain",
	};
	for (*choice = 0; *choice < COUNT(names); ++*choice)
		if (text_equal(text, names[*choice]))
			return 0;
	return error_set(err, ERR_INVALID, "--storage is " STORAGE_CHOICES ", not '%s'", text);
}

static struct move move_of(const struct data_dir *dir)
{
	return (struct move){
		.private = dir->lock,
		.state = dir->state,
		.owner = installation_daemon_uid(dir->slot),
	};
}

static void move_clear(struct move *move)
{
	strings_clear(&move->running);
}

static bool has_loop_file(const struct data_dir *dir)
{
	return !file_is_absent(dir->lock, LOOP_FILE);
}

int storage_open_existing(const struct data_dir *dir, struct loopfs *fs, struct error *err)
{
	const struct move move = move_of(dir);
	if (!has_loop_file(dir))
		return move_undo(&move, err);
	if (move_check_links(&move, err) < 0)
		return -1;
	if (loopfs_mount(fs, dir->lock, LOOP_FILE, dir->state, err) < 0)
		return error_wrap(err, "private/" LOOP_FILE " in the data folder");
	static const char *const stored[] = { STORED_FOLDERS };
	FOREACH(name, stored)
		if (data_dir_give_to_daemon(dir, fs->root, *name, err) < 0)
			return -1;
	return 0;
}

static struct path state_path(const struct data_dir *dir)
{
	return path_of("/proc/self/fd/%d", dir->state);
}

static bool wants_loop_file(const struct data_dir *dir, enum storage_choice choice)
{
	if (choice != STORAGE_AUTO)
		return choice == STORAGE_LOOP;
	return folder_has_reflinks(state_path(dir).text) != REFLINKS_SUPPORTED;
}

static int try_to_move(const struct data_dir *dir, const struct move *move, struct loopfs *fs,
		       struct error *err)
{
	if (loopfs_check_host(state_path(dir).text, err) < 0)
		return -1;
	return move_in(move, fs, err);
}

/* A move that fails leaves the data folder as it was, which serves too. */
static int make_loop_file(const struct data_dir *dir, enum storage_choice choice,
			  const struct move *move, struct loopfs *fs, struct error *err)
{
	struct error why;
	if (try_to_move(dir, move, fs, &why) == 0)
		return 0;
	loopfs_unmount(fs);
	if (move_undo(move, err) < 0)
		return -1;
	if (choice == STORAGE_LOOP)
		return error_set(err, why.kind, "--storage loop: %s", why.text);
	log_warning("each snapshot and fork will copy its whole sandbox, since the server cannot "
		    "keep them in a loop file: %s",
		    why.text);
	return 0;
}

int storage_open(const struct data_dir *dir, enum storage_choice choice, uint64_t reserve_mib,
		 struct loopfs *fs, struct error *err)
{
	if (choice == STORAGE_PLAIN && has_loop_file(dir))
		return error_set(err, ERR_PRECONDITION,
				 "--storage plain: this data folder keeps its sandboxes in "
				 "private/" LOOP_FILE " already");
	if (storage_open_existing(dir, fs, err) < 0)
		return -1;
	if (fs->root < 0 && !wants_loop_file(dir, choice))
		return 0;

	scoped(move) move = move_of(dir);
	move.reserve = MIB(reserve_mib);
	if (cgroups_list_cells(dir->slot, &move.running, err) < 0)
		return -1;
	if (fs->root < 0 && make_loop_file(dir, choice, &move, fs, err) < 0)
		return -1;
	if (fs->root < 0)
		return 0;
	return move_finish(&move, fs, err);
}
