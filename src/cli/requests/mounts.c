#include "cli/requests/mounts.h"

#include "base/alloc.h"

struct late_mount {
	struct mount_text text;
	struct served_folder *folder; /* NULL for a volume */
};

int add_volume_mounts(json_t *body, const struct strings *texts, struct error *err)
{
	for (size_t i = 0; i < texts->count; i++)
		if (mount_text_add(body, texts->items[i], err) < 0)
			return -1;
	return 0;
}

int mount_volume(struct client *client, const char *sandbox_id, const struct mount_text *mount,
		 struct error *err)
{
	json_auto_t *body = mount_text_view(mount);
	struct path route = path_of("/v1/sandboxes/%s:mount", sandbox_id);
	struct client_request request = { "POST", route.text, body };
	return client_operate(client, &request, &(struct id){ 0 }, err);
}

static bool lies_in_local_folder(const char *path, const struct mount_text *all, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const char *rest = text_after(path, all[i].path.text);
		if (all[i].is_local && rest && (!*rest || *rest == '/'))
			return true;
	}
	return false;
}

static int compare_paths(const void *one, const void *other)
{
	const struct late_mount *a = one, *b = other;
	return strcmp(a->text.path.text, b->text.path.text);
}

static int open_folders(struct late_mounts *mounts, struct error *err)
{
	for (size_t i = 0; i < mounts->count; i++) {
		struct late_mount *mount = &mounts->items[i];
		if (i && compare_paths(mount - 1, mount) == 0)
			return error_set(err, ERR_INVALID, "two mounts have the path %s",
					 mount->text.path.text);
		if (!mount->text.is_local)
			continue;
		mount->folder = served_folder_new(&mount->text, err);
		if (!mount->folder)
			return -1;
	}
	return 0;
}

int late_mounts_take(struct late_mounts *mounts, struct strings *texts, struct error *err)
{
	size_t count = texts->count;
	if (!count)
		return 0;
	auto_free struct mount_text *all = xzalloc(count * sizeof(*all));
	for (size_t i = 0; i < count; i++)
		if (mount_text_parse(texts->items[i], &all[i], err) < 0)
			return -1;

	struct strings early = { 0 };
	mounts->items = xzalloc(count * sizeof(*mounts->items));
	for (size_t i = 0; i < count; i++) {
		if (lies_in_local_folder(all[i].path.text, all, count))
			mounts->items[mounts->count++].text = all[i];
		else
			strings_add(&early, "%s", texts->items[i]);
	}
	strings_clear(texts);
	*texts = early;
	qsort(mounts->items, mounts->count, sizeof(*mounts->items), compare_paths);
	return open_folders(mounts, err);
}

static int make(struct late_mount *mount, const struct folder_destination *destination,
		struct error *err)
{
	if (mount->folder)
		return served_folder_mount(mount->folder, destination, err);
	return mount_volume(destination->client, destination->sandbox.text, &mount->text, err);
}

int late_mounts_make(struct late_mounts *mounts, const struct folder_destination *destination,
		     struct error *err)
{
	for (size_t i = 0; i < mounts->count; i++)
		if (make(&mounts->items[i], destination, err) < 0)
			return -1;
	return 0;
}

void late_mounts_clear(struct late_mounts *mounts)
{
	while (mounts->count)
		served_folder_free(mounts->items[--mounts->count].folder);
	free(take(mounts->items));
}
