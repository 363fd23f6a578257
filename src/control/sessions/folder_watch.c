#include "control/sessions/folder_watch.h"

int folder_watch_open(struct folder_watch *watch, struct connections *connections,
		      const struct caller *caller, const char *sandbox_id, struct error *err)
{
	struct folder_watch_spec *spec = &watch->spec;
	struct file_link *link = &watch->link;
	*link = (struct file_link){ .is_privileged = true,
				    .is_detailed = true,
				    .is_passive = true };
	struct file_info folder;
	if (file_link_open(link, connections, caller, sandbox_id, spec->user.text, err) < 0 ||
	    guest_stat_folder(link, spec->path.text, &folder, err) < 0)
		return -1;
	spec->path = folder.path;
	return changes_watch(link, spec->path.text, spec->is_recursive, err);
}

void folder_watch_clear(struct folder_watch *watch)
{
	file_link_clear(&watch->link);
}

enum watch_event folder_watch_next(struct folder_watch *watch, int64_t deadline,
				   struct file_change *change, struct error *err)
{
	enum watch_event event = changes_next(&watch->link, deadline, change, err);
	if (event != WATCH_RESTARTED)
		return event;
	error_set(err, ERR_RATE_LIMITED, "there were more changes than could be kept up with");
	return WATCH_FAILED;
}

void folder_watch_describe(const struct folder_watch *watch, const struct file_change *change,
			   folder_change_visitor *visit, void *context)
{
	const char *below = text_after(change->path, watch->spec.path.text);
	const char *name = below ? below + (*below == '/') : change->path;
	struct folder_change described = { *name ? name : ".", change->kinds };
	struct file_info info;
	bool wants_entry = watch->spec.shows_entries && change->entry.len;
	if (wants_entry && file_info_read(change->entry, &info, &(struct error){ 0 }) == 0)
		described.entry = &info;
	visit(context, &described);
}
