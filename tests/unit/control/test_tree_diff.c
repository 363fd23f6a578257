/* Tests a diff of two guests and the choice of files for its patch. The guests are lists of files,
 * which the linker puts behind the calls that meson.build names. */
#include <sys/stat.h>

#include "base/array.h"
#include "control/replay/patch.h"
#include "unit.h"

#define REPLACED(name) __attribute__((used)) typeof(name) fake_##name __asm__("__wrap_" #name)
REPLACED(fiber_share);
REPLACED(file_link_open);
REPLACED(file_link_ask);
REPLACED(file_link_more);
REPLACED(file_link_skip_rest);
REPLACED(guest_list_page);
REPLACED(guest_open);
REPLACED(guest_read);
REPLACED(guest_mkdir);
REPLACED(guest_write);
REPLACED(build_sandbox_spawn);
REPLACED(build_sandbox_follow);

#define FOLDER (S_IFDIR | 0755)
#define LINK (S_IFLNK | 0777)

/* What is left out is a regular file. */
struct file {
	const char *path, *text; /* the second is also a link's target */
	uint32_t mode;
	uint64_t changed_ns; /* for a folder its fingerprint, or 0 if only the image has it */
	uint32_t uid;
	int64_t size; /* if it is not the text's; the file then holds zeros */
};

struct guest {
	struct file_link link;
	const struct file *files; /* in the order of their names, up to one without a path */
	const struct file *next, *open;
	struct buffer answer, listed;
	int reads;
};

static struct guest before, after;
static struct file_differences found;
static struct buffer written;
static struct build_process git;
static struct error err;

#define FILES(...) ((const struct file[]){ __VA_ARGS__, { 0 } })

static struct guest *guest_of(struct file_link *link)
{
	return container_of(link, struct guest, link);
}

static int64_t size_of(const struct file *file)
{
	return file->size ?: (int64_t)strlen(file->text ?: "");
}

void fake_fiber_share(void)
{
}

void fake_file_link_ask(struct file_link *link, enum file_verb verb, const char *path,
			const struct buffer *fields)
{
	assert_int_equal(verb, FILE_FINGERPRINTS);
	guest_of(link)->next = guest_of(link)->files;
}

int fake_file_link_more(struct file_link *link, enum file_record type, struct bytes *value,
			struct error *error)
{
	struct guest *guest = guest_of(link);
	while (guest->next->path && !(S_ISDIR(guest->next->mode) && guest->next->changed_ns))
		guest->next++;
	if (!guest->next->path)
		return 0;
	buffer_clear(&guest->answer);
	field_put_text(&guest->answer, FF_PATH, guest->next->path);
	field_put_u64(&guest->answer, FF_FINGERPRINT, guest->next->changed_ns);
	guest->next++;
	*value = buffer_bytes(&guest->answer);
	return 1;
}

int fake_file_link_skip_rest(struct file_link *link, size_t most, struct error *error)
{
	return 0;
}

int fake_guest_list_page(struct file_link *link, const char *path, struct folder_page *page,
			 void (*visit)(void *context, const struct file_info *), void *context,
			 struct error *error)
{
	struct guest *guest = guest_of(link);
	buffer_printf(&guest->listed, "%s ", path);
	struct path prefix = path_of("%s/", text_equal(path, "/") ? "" : path);
	int64_t count = 0;
	for (const struct file *file = guest->files; file->path; file++) {
		const char *name = text_after(file->path, prefix.text);
		if (!name || strchr(name, '/') || strcmp(name, page->after.text) <= 0)
			continue;
		page->has_more = count++ == page->limit;
		if (page->has_more)
			break;
		struct file_info info = {
			.path = path_of("/%s", name),
			.target = path_of("%s", S_ISLNK(file->mode) ? file->text : ""),
			.mode = file->mode ?: S_IFREG | 0644,
			.uid = file->uid,
			.size = size_of(file),
			.changed_ns = file->changed_ns,
		};
		visit(context, &info);
		text_copy(page->after.text, name);
	}
	return 0;
}

int fake_guest_open(struct file_link *link, const char *path, struct file_info *info,
		    struct error *error)
{
	struct guest *guest = guest_of(link);
	for (guest->open = guest->files; guest->open->path; guest->open++)
		if (text_equal(guest->open->path, path))
			return 0;
	return error_set(error, ERR_NOT_FOUND, "no %s", path);
}

int fake_guest_read(struct file_link *link, uint64_t offset, uint64_t most,
		    const struct byte_sink *sink, struct error *error)
{
	struct guest *guest = guest_of(link);
	guest->reads++;
	assert_true(offset == 0 && most == (uint64_t)size_of(guest->open));
	auto_free void *zeros = xzalloc(most + 1);
	return sink->put(sink->context, bytes_of(guest->open->text ?: zeros, most), error);
}

int fake_file_link_open(struct file_link *link, struct connections *connections,
			const struct caller *caller, const char *sandbox_id, const char *user,
			struct error *error)
{
	return 0;
}

int fake_guest_mkdir(struct file_link *link, const char *path, unsigned options,
		     struct error *error)
{
	return 0;
}

static int put_written(void *unused, struct bytes piece, struct error *error)
{
	buffer_add(&written, piece);
	return 0;
}

int fake_guest_write(struct file_link *link, const char *path, unsigned options, int mode,
		     const struct byte_source *data, struct file_info *info, struct error *error)
{
	buffer_printf(&written,
		      " %s:%o:", strchr(text_after(path, GUEST_MEMORY_FOLDER "/diff/"), '/') + 1,
		      mode);
	return flow_copy(data, &(struct byte_sink){ put_written }, error);
}

int fake_build_sandbox_spawn(struct build_sandbox *sandbox, struct process_spec *command,
			     struct build_process *process, struct error *error)
{
	return 0;
}

int fake_build_sandbox_follow(struct build_sandbox *sandbox, struct build_process *process,
			      int64_t deadline, const struct byte_sink *output, struct error *error)
{
	*process = git;
	return output->put(output->context, bytes_of_text("patch"), error);
}

static int reset(void **state)
{
	struct guest *const guests[] = { &before, &after };
	FOREACH(guest, guests) {
		buffer_clear(&(*guest)->answer);
		buffer_clear(&(*guest)->listed);
		(*guest)->reads = 0;
	}
	file_differences_clear(&found);
	buffer_clear(&written);
	git = (struct build_process){ .has_ended = true, .status = 1 };
	return 0;
}

static int compare(const struct file *old, const struct file *new, const char *const *selected)
{
	reset(NULL);
	before.files = old;
	after.files = new;
	scoped(strings) paths = { 0 };
	if (selected)
		strings_add_all(&paths, selected);
	return tree_diff(&before.link, &after.link, &paths, &found, &err);
}

static void assert_found(const char *expected)
{
	scoped(buffer) text = { 0 };
	for (size_t i = 0; i < found.count; i++)
		buffer_printf(&text, "%s%c%s", i ? " " : "", "+~-"[found.items[i].kind],
			      found.items[i].path);
	assert_string_equal(buffer_text(&text), expected);
	assert_false(found.is_cut);
}

static void files_are_compared_by_what_they_are(void **state)
{
	static const struct {
		struct file old, new;
		const char *found;
		int reads;
	} cases[] = {
		{ { 0 }, { 0 }, "" },
		{ { 0 }, { "/a" }, "+/a" },
		{ { "/a" }, { 0 }, "-/a" },
		{ { "/b" }, { "/a" }, "+/a -/b" },
		{ { "/a", "one" }, { "/a", "one" }, "" },
		{ { "/a", "one" }, { "/a", "one", .changed_ns = 1 }, "", 1 },
		{ { "/a", "one" }, { "/a", "two", .changed_ns = 1 }, "~/a", 1 },
		{ { "/a", "one" }, { "/a", "three", .changed_ns = 1 }, "~/a" },
		{ { "/a" }, { "/a", .changed_ns = 1 }, "" },
		{ { "/a" }, { "/a", .mode = S_IFREG | 0755 }, "~/a" },
		{ { "/a" }, { "/a", .uid = 1 }, "~/a" },
		{ { "/a", "one", LINK }, { "/a", "two", LINK }, "~/a" },
		{ { "/a", "one", LINK }, { "/a", "one", LINK, 1 }, "" },
		{ { "/a", NULL, FOLDER }, { "/a", NULL, FOLDER, 1, .size = 4096 }, "" },
		{ { "/a", .size = MIB(257) }, { "/a", .changed_ns = 1, .size = MIB(257) }, "~/a" },
	};
	FOREACH(row, cases) {
		assert_done(compare(FILES(row->old), FILES(row->new), NULL));
		assert_found(row->found);
		assert_int_equal(after.reads, row->reads);
	}
}

/* A `-` sorts before a slash, so /a-b lies between /a and what /a holds. */
static void only_the_way_to_changed_folders_is_listed(void **state)
{
	const struct file *old = FILES({ "/a", NULL, FOLDER, 1 }, { "/a/in", NULL, FOLDER, 2 },
				       { "/a/same", NULL, FOLDER, 3 }, { "/a-b", NULL, FOLDER },
				       { "/ab", NULL, FOLDER, 4 }, { "/image", NULL, FOLDER });
	const struct file *new =
		FILES({ "/a", NULL, FOLDER, 1 }, { "/a/in", NULL, FOLDER, 5 }, { "/a/in/x" },
		      { "/a/same", NULL, FOLDER, 3 }, { "/a-b", NULL, FOLDER, 6 }, { "/a-b/y" },
		      { "/ab", NULL, FOLDER, 4 }, { "/image", NULL, FOLDER });
	assert_done(compare(old, new, NULL));
	assert_found("+/a-b/y +/a/in/x");
	assert_string_equal(buffer_text(&after.listed), "/ /a /a-b /a/in ");
	assert_done(compare(new, old, NULL));
	assert_found("-/a-b/y -/a/in/x");
}

static void a_folder_on_one_side_counts_with_all_it_holds(void **state)
{
	const struct file *tree =
		FILES({ "/a", NULL, FOLDER }, { "/a/b", NULL, FOLDER }, { "/a/b/c" });
	assert_done(compare(tree, FILES({ "/a", "/elsewhere", LINK }), NULL));
	assert_found("~/a -/a/b -/a/b/c");
	assert_string_equal(buffer_text(&after.listed), "/ ");
	assert_done(compare(FILES({ 0 }), tree, NULL));
	assert_found("+/a +/a/b +/a/b/c");
}

static void paths_select_whole_names(void **state)
{
	static const struct {
		const char *paths[3], *found;
	} cases[] = {
		{ { "" }, "+/a +/a/b +/a/b/c +/a/bc +/d" },
		{ { "/a/b" }, "+/a/b +/a/b/c" },
		{ { "/a/b/c", "/d" }, "+/a/b/c +/d" },
		{ { "/a/b", "/a/b/c" }, "+/a/b +/a/b/c" },
		{ { "/d/e" }, "" },
	};
	const struct file *tree = FILES({ "/a", NULL, FOLDER }, { "/a/b", NULL, FOLDER },
					{ "/a/b/c" }, { "/a/bc" }, { "/d" });
	FOREACH(row, cases) {
		assert_done(compare(FILES({ 0 }), tree, row->paths));
		assert_found(row->found);
	}
}

/* The caller frees them. Their paths are in `paths`. */
static struct file *numbered_files(size_t count, struct file like, struct strings *paths)
{
	struct file *files = xzalloc((count + 1) * sizeof(*files));
	for (size_t i = 0; i < count; i++) {
		strings_add(paths, "/%05zu", i);
		files[i] = like;
		files[i].path = paths->items[paths->count - 1];
	}
	return files;
}

static void differences_are_bounded(void **state)
{
	scoped(strings) paths = { 0 };
	auto_free struct file *files =
		numbered_files(FILE_DIFFERENCES_MAX + 1, (struct file){ 0 }, &paths);
	assert_done(compare(FILES({ 0 }), files, NULL));
	assert_true(found.count == FILE_DIFFERENCES_MAX && found.is_cut);
	assert_done(compare(FILES({ "/00000" }), files, NULL));
	assert_true(found.count == FILE_DIFFERENCES_MAX && !found.is_cut);
	assert_string_equal(found.items[found.count - 1].path, "/10000"); /* of the second page */
}

static void a_guest_may_send_nonsense(void **state)
{
	assert_fails(compare(FILES({ "a", NULL, FOLDER, 1 }), FILES({ 0 }), NULL), ERR_UPSTREAM,
		     "malformed");
	struct path folder = path_of("/%04000d", 0);
	auto_free char *too_long = xformat("%s/%0200d", folder.text, 0);
	assert_fails(
		compare(FILES({ 0 }), FILES({ folder.text, NULL, FOLDER }, { too_long }), NULL),
		ERR_PRECONDITION, "too long");
}

static int make_patch(struct buffer *patch, bool *is_cut)
{
	struct build_sandbox worker = { &(struct build_sandbox_spec){ 0 } };
	*is_cut = false;
	return patch_make(
		&(struct patch_sources){ &before.link, &after.link, &worker, NULL, "/work" },
		&found, patch, is_cut, &err);
}

static void a_patch_is_made_of_text_files(void **state)
{
	scoped(buffer) patch = { 0 };
	bool is_cut;
	assert_done(make_patch(&patch, &is_cut));
	assert_int_equal(patch.len, 0);

	const struct file *old = FILES({ "/deleted", "old" }, { "/modified", "one" },
				       { "/now-binary", "text" }, { "/was-binary", .size = 2 });
	const struct file *new =
		FILES({ "/.git", NULL, FOLDER }, { "/.git/HEAD", "ref" }, { "/.gitignore" },
		      { "/link", "a", LINK }, { "/modified", "two", S_IFREG | 04755 },
		      { "/now-binary", "a\0b", .size = 3 }, { "/was-binary", "text" });
	assert_done(compare(old, new, NULL));
	assert_done(make_patch(&patch, &is_cut));
	assert_string_equal(buffer_text(&written), " b/.gitignore:644: a/deleted:644:old"
						   " a/modified:644:one b/modified:755:two");
	assert_string_equal(buffer_text(&patch), "patch");
	assert_false(is_cut);

	git.status = 2;
	assert_fails(make_patch(&patch, &is_cut), ERR_UPSTREAM, "git");
	git = (struct build_process){ .has_ended = false };
	assert_fails(make_patch(&patch, &is_cut), ERR_UPSTREAM, "git");
}

static void a_patch_is_bounded(void **state)
{
	static const struct {
		size_t count;
		int64_t size;
		int reads;
		bool is_binary;
	} cases[] = {
		{ PATCH_FILES_READ_MAX, 1, PATCH_FILES_READ_MAX, true },
		{ PATCH_FILES_READ_MAX + 1, 1, PATCH_FILES_READ_MAX, true },
		{ 33, PATCH_FILE_BYTES_MAX, 32, true },
		{ PATCH_FILES_MAX, 1, PATCH_FILES_MAX },
		{ PATCH_FILES_MAX + 1, 1, PATCH_FILES_MAX },
		{ 1, PATCH_FILE_BYTES_MAX + 1, 0 },
		{ 4, PATCH_FILE_BYTES_MAX, 4 },
		{ 5, PATCH_FILE_BYTES_MAX, 4 },
	};
	FOREACH(row, cases) {
		scoped(strings) paths = { 0 };
		scoped(buffer) patch = { 0 };
		auto_free char *text = xzalloc((size_t)row->size + 1);
		memset(text, row->is_binary ? 0 : 'a', (size_t)row->size);
		auto_free struct file *files = numbered_files(
			row->count, (struct file){ .text = text, .size = row->size }, &paths);
		bool is_cut;
		assert_done(compare(FILES({ 0 }), files, NULL));
		assert_done(make_patch(&patch, &is_cut));
		assert_int_equal(after.reads, row->reads);
		assert_int_equal(is_cut, (size_t)row->reads < row->count);
	}
}

static void the_working_folder_comes_first_in_a_patch(void **state)
{
	const struct file *new = FILES({ "/usr", "u" }, { "/work", NULL, FOLDER, 1 },
				       { "/work/f", "w" }, { "/work2", "x" });
	scoped(buffer) patch = { 0 };
	bool is_cut;
	assert_done(compare(FILES({ 0 }), new, NULL));
	assert_done(make_patch(&patch, &is_cut));
	assert_string_equal(buffer_text(&written), " b/work/f:644:w b/usr:644:u b/work2:644:x");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_are_compared_by_what_they_are),
		cmocka_unit_test(only_the_way_to_changed_folders_is_listed),
		cmocka_unit_test(a_folder_on_one_side_counts_with_all_it_holds),
		cmocka_unit_test(paths_select_whole_names),
		cmocka_unit_test(differences_are_bounded),
		cmocka_unit_test(a_guest_may_send_nonsense),
		cmocka_unit_test_setup(a_patch_is_made_of_text_files, reset),
		cmocka_unit_test_setup(a_patch_is_bounded, reset),
		cmocka_unit_test_setup(the_working_folder_comes_first_in_a_patch, reset),
	};
	return cmocka_run_group_tests(tests, NULL, reset);
}
