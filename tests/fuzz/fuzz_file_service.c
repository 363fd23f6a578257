/* All that a guest's file service says. The first part picks what it is asked. */
#include "api/native/files/file_views.h"
#include "control/sessions/file_changes.h"
#include "control/sessions/guest_files.h"
#include "fuzz.h"

/* A view that cannot be made would stop the server. */
static void show(json_t *view)
{
	ENSURE(view);
	json_decref(view);
}

static void show_entry(void *unused, const struct file_info *info)
{
	ENSURE(info->path.text[0] == '/' && info->size >= 0);
	for (const char *attribute = info->attributes; *attribute;
	     attribute += strlen(attribute) + 1)
		ENSURE(attribute + strlen(attribute) + 1 < info->attributes + FILE_ATTRIBUTES_MAX);
	show(file_view(info));
}

static void show_change(void *unused, const struct file_change *change)
{
	struct file_info info;
	touch(bytes_of_text(change->path));
	if (file_info_read(change->entry, &info, &(struct error){ 0 }) == 0)
		show_entry(NULL, &info);
}

static int ask_to_stat(struct file_link *link, struct error *err)
{
	struct file_info info;
	if (guest_stat(link, "/a", FOLLOW_LINK, &info, err) < 0)
		return -1;
	show_entry(NULL, &info);
	return 0;
}

static int ask_to_list(struct file_link *link, struct error *err)
{
	return guest_list(link, "/a", 1, show_entry, NULL, err);
}

static int ask_to_read(struct file_link *link, struct error *err)
{
	struct file_info info;
	scoped(buffer) data = { 0 };
	struct byte_sink sink = sink_of_buffer(&data);
	int result =
		guest_open(link, "/a", &info, err) < 0 ? -1 : guest_read(link, 0, 9, &sink, err);
	ENSURE(data.len <= 9);
	return result;
}

static int ask_to_write(struct file_link *link, struct error *err)
{
	struct file_info info;
	struct bytes data = bytes_of_text("data");
	struct byte_source source = source_of_bytes(&data);
	return guest_write(link, "/a", 0, KEEP_MODE, &source, &info, err);
}

static int ask_to_pack(struct file_link *link, struct error *err)
{
	scoped(buffer) data = { 0 };
	struct byte_sink sink = sink_of_buffer(&data);
	return guest_pack(link, "/a", 0, err) < 0 ? -1 : file_link_receive_data(link, &sink, err);
}

static int ask_to_track(struct file_link *link, struct error *err)
{
	return changes_track(link, &(struct tracking_request){ .default_excludes = true },
			     &(struct tracking_status){ 0 }, err) < 0
		       ? -1
		       : changes_untrack(link, err);
}

static int ask_for_changes(struct file_link *link, struct error *err)
{
	return changes_list(link, &(struct changes_query){ .visit = show_change },
			    &(struct tracking_status){ 0 }, err);
}

static int ask_to_watch(struct file_link *link, struct error *err)
{
	if (changes_watch(link, "/a", true, err) < 0)
		return -1;
	struct file_change change;
	enum watch_event news;
	while ((news = changes_next(link, NEVER, &change, err)) != WATCH_FAILED &&
	       news != WATCH_ENDED)
		if (news == WATCH_CHANGE)
			show_change(NULL, &change);
	return news == WATCH_FAILED ? -1 : 0;
}

void fuzz(struct bytes input)
{
	static int (*const questions[])(struct file_link *, struct error *) = {
		ask_to_stat, ask_to_list,     ask_to_read,  ask_to_write,
		ask_to_pack, ask_for_changes, ask_to_watch, ask_to_track,
	};
	struct error err;
	struct bytes choices = next_part(&input);
	scoped(peer) guest = { input };
	struct file_link link = { .connection.stream = peer_stream(&guest) };
	int result = 0;
	while (choices.len && result == 0)
		result = questions[next_byte(&choices) % COUNT(questions)](&link, &err);
	ENSURE(result == 0 || (text_is_utf8(err.text) && !strpbrk(err.text, "\r\n\x1b")));
	buffer_clear(&link.out);
}
