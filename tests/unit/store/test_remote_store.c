#include <sys/stat.h>

#include "base/task.h"
#include "bucket.h"
#include "node/node.h"
#include "node/remote/remote_store.h"
#include "node/storage/artifacts.h"
#include "node/storage/checksums.h"
#include "node/storage/disk_room.h"
#include "node/storage/snapshot_files.h"
#include "node/storage/template_files.h"
#include "scratch.h"
#include "store/bucket/archive.h"
#include "unit.h"

#define MEMORY_MIB 16
#define BOOTED MIB(6) /* of the template's memory */
#define GRACE HOURS(1)

/* Each node is a folder, and the test stands in one of them. */
static struct bucket bucket;
static struct remote_store *remote_store;
static struct manifest manifest;
static struct id sandbox, snapshot;
static struct machine_files machine;
static struct error err;

static void go_to(const char *node)
{
	assert_done(folder_ensure(AT_FDCWD, path_of("../%s", node).text, 0700, &err));
	assert_int_equal(chdir(path_of("../%s", node).text), 0);
	for (const char *const *name = STRINGS(MACHINES, SNAPSHOTS, TEMPLATES, "spares"); *name;
	     name++)
		assert_done(folder_ensure(AT_FDCWD, *name, 0700, &err));
}

static void import(struct digest *digest, uint64_t seed, bool as_bundle)
{
	write_noise("source", 0, KIB(100), seed);
	write_text("firmware", "firmware");
	auto_fd int fd = open("source", O_RDONLY | O_CLOEXEC);
	struct bundle_source source = { fd, "vmm", STRINGS("."), STRINGS("firmware") };
	assert_done(as_bundle ? artifact_import_bundle(&source, digest, &err)
			      : artifact_import(fd, digest, &err));
	unlink("source");
}

static void boot_template(void)
{
	struct machine_files files = { .manifest = manifest };
	text_copy(files.folder, template_folder(&manifest).text);
	assert_done(folder_ensure(AT_FDCWD, files.folder, 0700, &err));
	write_noise(files_path(&files, VM_DISK).text, MIB(20), KIB(8), 11);
	assert_done(files_prepare_boot(&files, &err));
	assert_int_equal(chmod(files_path(&files, VM_MEMORY).text, 0644), 0);
	write_noise(files_path(&files, VM_MEMORY).text, 0, BOOTED, 10);
	write_text(files_path(&files, VM_STATE).text, "booted");
	assert_done(files_seal(&files, &err));
}

/* What a run and a suspend do to the folder, up to the commit. */
static void run_and_save(uint64_t seed)
{
	assert_done(files_spend_snapshot(&machine, &err));
	assert_done(files_prepare_launch(&machine, &err));
	assert_done(files_prepare_save(&machine, &err));
	write_noise(files_path(&machine, VM_NEXT_MEMORY).text, seed * KIB(64), KIB(16), seed);
	write_noise(files_path(&machine, VM_NEXT_STATE).text, 0, 300, seed);
	write_noise(files_path(&machine, VM_DISK).text, seed * KIB(4), 100, seed);
	write_text(files_path(&machine, DNS_BINDINGS_FILE).text, "answers");
	write_text(files_path(&machine, GATEWAY_LOG).text, "of one run");
	assert_done(files_finish_save(&machine, &err));
	assert_done(files_commit_save(&machine, &err));
}

static void run_and_suspend(uint64_t seed)
{
	run_and_save(seed);
	assert_done(files_settle_save(&machine, &err));
}

static void clone_into(struct machine_files files, const char *source, files_step *how)
{
	files.source_folder = source;
	assert_done(how(&files, &err));
}

static void take_snapshot(files_step *how)
{
	struct machine_files files = snapshot_files(snapshot.text);
	clone_into(files, machine.folder, how);
	assert_done(files_seal(&files, &err));
}

static int set_up(void **state)
{
	scratch_enter();
	assert_int_equal(mkdir("a", 0700) || chdir("a"), 0);
	go_to("a");
	bucket_open(&bucket);
	remote_store = remote_store_open(&bucket.blobs, bytes_of_text("the master key"));
	manifest = (struct manifest){
		{ &qemu_driver, "1.0", .cpu = cpu_identity() },
		.size = { .vcpu = 1, .memory_mib = MEMORY_MIB, .disk_mib = 64 }
	};
	import(&manifest.platform.vmm, 1, true);
	import(&manifest.platform.kernel, 2, false);
	import(&manifest.platform.initramfs, 3, false);
	import(&manifest.platform.modules, 4, false);
	import(&manifest.image, 5, false);
	boot_template();
	sandbox = id_new("sbx_");
	snapshot = id_new("snap_");
	machine = files_of(sandbox.text);
	machine.manifest = manifest;
	clone_into(machine, template_folder(&manifest).text, files_clone);
	run_and_suspend(20);
	return 0;
}

static int tear_down(void **state)
{
	remote_store_free(remote_store);
	bucket_clear(&bucket);
	scratch_leave();
	return 0;
}

static int put_image(const char *digest, const char *base)
{
	scoped(strings) lineage = { 0 };
	strings_add(&lineage, "%s", digest);
	if (base)
		strings_add(&lineage, "%s", base);
	return remote_store_put_image(remote_store, &lineage, &err);
}

static struct id put_machine_after(const char *parent)
{
	struct id archive;
	bucket.bytes_put = 0;
	assert_done(remote_store_put_machine(remote_store, sandbox.text, parent, &archive, &err));
	return archive;
}

static struct id put_machine(void)
{
	return put_machine_after("");
}

static void get_machine(struct id archive)
{
	bucket.requests = bucket.bytes_got = 0;
	assert_done(remote_store_get_machine(remote_store, sandbox.text, archive.text, &err));
}

static size_t count_in(const char *folder)
{
	scoped(strings) names = { 0 };
	folder_list(AT_FDCWD, folder, &names, &(struct error){ 0 });
	return names.count;
}

static void assert_as_on(const char *node, const char *folder, const char *const *names)
{
	for (; *names; names++)
		assert_same_file(path_of("../%s/%s/%s", node, folder, *names).text,
				 path_of("%s/%s", folder, *names).text);
}

static void assert_suspended_as_on(const char *node, const char *folder)
{
	assert_as_on(node, folder,
		     STRINGS(MANIFEST_FILE, VM_DISK, VM_MEMORY, VM_STATE, CHECKSUMS_FILE,
			     DNS_BINDINGS_FILE));
	assert_done(checksums_verify(folder, &err));
	const struct platform *platform = &manifest.platform;
	assert_as_on(node, ARTIFACTS,
		     STRINGS(manifest.image.hex, platform->kernel.hex, platform->initramfs.hex,
			     platform->modules.hex));
	assert_as_on(node, artifact_path(platform->vmm.hex).text, STRINGS("vmm", "firmware"));
}

static void a_machine_arrives_with_all_that_it_pins(void **state)
{
	assert_done(files_require_identity(&machine, &err));
	struct id archive = put_machine();
	go_to("b");
	get_machine(archive);
	assert_suspended_as_on("a", machine.folder);
	assert_true(files_have(&machine, NEEDS_IDENTITY));
	assert_int_equal(count_in(MACHINES), 1);
	struct stat bundle;
	assert_int_equal(stat(artifact_path(manifest.platform.vmm.hex).text, &bundle), 0);
	assert_int_equal(bundle.st_mode, S_IFDIR | 0755);
}

static void only_what_differs_from_the_template_travels_twice(void **state)
{
	struct id first = put_machine();
	assert_true(bucket.bytes_put > BOOTED);
	go_to("b");
	get_machine(first);
	run_and_suspend(21);
	struct id second = put_machine();
	assert_in_range(bucket.bytes_put, KIB(32), KIB(64));
	go_to("a");
	get_machine(second);
	assert_in_range(bucket.bytes_got, KIB(32), KIB(64));
	assert_suspended_as_on("b", machine.folder);
	assert_int_equal(count_in(MACHINES), 1);
}

static void without_a_template_the_memory_travels_whole(void **state)
{
	assert_done(template_discard(template_folder(&manifest).text, &err));
	struct id archive = put_machine();
	assert_int_equal(bucket_count(&bucket, "parcels/base_"), 0);
	go_to("b");
	get_machine(archive);
	assert_suspended_as_on("a", machine.folder);
}

static void a_save_that_was_not_settled_is_carried(void **state)
{
	run_and_save(21);
	struct id archive = put_machine();
	go_to("b");
	get_machine(archive);
	assert_suspended_as_on("a", machine.folder);
	assert_false(files_have(&machine, GATEWAY_LOG) || files_have(&machine, VM_NEXT_STATE));
}

static void what_has_no_memory_needs_only_its_image(void **state)
{
	take_snapshot(files_clone_disk);
	assert_done(files_spend_snapshot(&machine, &err)); /* as after a crash */
	struct id archive = put_machine();
	assert_done(remote_store_put_snapshot(remote_store, snapshot.text, "", &err));
	go_to("b");
	get_machine(archive);
	assert_as_on("a", machine.folder, STRINGS(MANIFEST_FILE, VM_DISK));
	assert_false(files_have(&machine, VM_MEMORY) || files_have(&machine, CHECKSUMS_FILE));
	assert_done(remote_store_get_snapshot(remote_store, snapshot.text, &err));
	assert_done(snapshot_files_open(snapshot.text, true, &(struct machine_files){ 0 }, &err));
	assert_true(remote_store_has_image(manifest.image.hex));
	assert_int_equal(count_in(ARTIFACTS), 1);
}

static void a_snapshot_opens_elsewhere_and_passes_its_base_on(void **state)
{
	take_snapshot(files_clone);
	assert_done(remote_store_put_snapshot(remote_store, snapshot.text, "", &err));
	bucket.bytes_put = 0;
	assert_done(remote_store_put_snapshot(remote_store, snapshot.text, "", &err));
	assert_in_range(bucket.bytes_put, 1, KIB(8));
	go_to("b");
	assert_false(remote_store_has_snapshot(snapshot.text));
	assert_done(remote_store_get_snapshot(remote_store, snapshot.text, &err));
	struct machine_files files;
	assert_done(snapshot_files_open(snapshot.text, true, &files, &err));
	assert_suspended_as_on("a", files.folder);

	clone_into(machine, files.folder, files_clone);
	assert_done(snapshot_files_remove(snapshot.text, &err));
	run_and_suspend(21);
	put_machine();
	assert_in_range(bucket.bytes_put, KIB(32), KIB(64));
}

static void what_is_here_costs_no_request(void **state)
{
	take_snapshot(files_clone);
	struct id archive = put_machine();
	get_machine(archive);
	assert_done(remote_store_get_snapshot(remote_store, snapshot.text, &err));
	assert_done(remote_store_get_image(remote_store, manifest.image.hex, &err));
	assert_int_equal(bucket.requests, 0);
	go_to("b");
	get_machine(archive);
	get_machine(archive);
	assert_int_equal(bucket.requests, 0);
}

static void a_get_that_fails_at_any_request_changes_no_machine(void **state)
{
	struct id first = put_machine();
	go_to("b");
	get_machine(first);
	size_t requests = bucket.requests;
	for (size_t from = 1; from <= requests; from++) {
		go_to(path_of("c%zu", from).text);
		assert_done(folder_ensure(AT_FDCWD, machine.folder, 0700, &err));
		write_text(files_path(&machine, "old").text, "old");
		bucket.requests = 0;
		bucket.away_from = from;
		assert_fails(remote_store_get_machine(remote_store, sandbox.text, first.text, &err),
			     ERR_UNAVAILABLE, "away");
		assert_int_equal(count_in(MACHINES), 1);
		assert_int_equal(count_in(machine.folder), 1);
		bucket.away_from = 0;
		get_machine(first);
		assert_suspended_as_on("a", machine.folder);
		assert_false(files_have(&machine, "old"));
	}
}

static void a_put_that_fails_at_any_request_can_be_repeated(void **state)
{
	assert_done(template_discard(template_folder(&manifest).text, &err));
	assert_done(files_drop_memory(&machine, &err));
	take_snapshot(files_clone);
	int result = -1;
	for (size_t from = 1; result < 0; from++) {
		bucket_clear(&bucket);
		bucket.requests = 0;
		bucket.away_from = from;
		go_to("a");
		result = remote_store_put_snapshot(remote_store, snapshot.text, "", &err);
		assert_true(result == 0 ? bucket.requests < from : err.kind == ERR_UNAVAILABLE);
		bucket.away_from = 0;
		assert_done(remote_store_put_snapshot(remote_store, snapshot.text, "", &err));
		go_to(path_of("b%zu", from).text);
		assert_done(remote_store_get_snapshot(remote_store, snapshot.text, &err));
		assert_done(snapshot_files_open(snapshot.text, true, &(struct machine_files){ 0 },
						&err));
	}
}

static struct fiber *victim;

static void interrupt_at_a_piece(const char *call, const char *key)
{
	if (!strstr(key, "/index"))
		fiber_interrupt(victim);
}

static void an_interrupted_get_leaves_nothing(void **state)
{
	struct id archive = put_machine();
	go_to("b");
	victim = fiber_self();
	bucket.before = interrupt_at_a_piece;
	int result = remote_store_get_machine(remote_store, sandbox.text, archive.text, &err);
	fiber_clear_interrupt();
	assert_fails(result, ERR_UNAVAILABLE, "interrupted");
	assert_int_equal(count_in(MACHINES) + count_in("bases") + bucket.under_way, 0);
}

static void get_image(void *result)
{
	*(int *)result = remote_store_get_image(remote_store, manifest.image.hex, &err);
}

static int get_image_thrice_at_once(void)
{
	struct task tasks[3];
	int results[COUNT(tasks)];
	bucket.requests = 0;
	for (size_t i = 0; i < COUNT(tasks); i++)
		assert_done(task_start(&tasks[i], get_image, &results[i], &err));
	FOREACH(task, tasks)
		task_await(task, NEVER);
	return results[0] + results[1] + results[2];
}

static void equal_gets_share_one_download_and_one_failure(void **state)
{
	assert_done(put_image(manifest.image.hex, NULL));
	go_to("b");
	bucket.away_from = 1;
	assert_int_equal(get_image_thrice_at_once(), -3);
	assert_int_equal(bucket.requests, 1);
	bucket.away_from = 0;
	assert_int_equal(get_image_thrice_at_once(), 0);
	assert_int_equal(bucket.requests, 2);
	assert_as_on("a", ARTIFACTS, STRINGS(manifest.image.hex));
}

static void a_damaged_base_is_noticed_and_fetched_again(void **state)
{
	struct id first = put_machine(), second = put_machine(), base;
	go_to("b");
	get_machine(first);
	assert_true(folder_find_base(machine.folder, &base));
	write_noise(files_path(&machine, base.text).text, 0, 1, 99);
	assert_fails(remote_store_get_machine(remote_store, sandbox.text, second.text, &err),
		     ERR_PRECONDITION, "'memory' is damaged");
	get_machine(second);
	assert_suspended_as_on("a", machine.folder);
}

static void a_get_keeps_the_disks_reserve(void **state)
{
	struct id archive = put_machine();
	go_to("b");
	remote_store_keep_free(remote_store, 2 * disk_free_mib());
	assert_fails(remote_store_get_machine(remote_store, sandbox.text, archive.text, &err),
		     ERR_CAPACITY, "free disk");
	assert_int_equal(count_in(MACHINES), 0);
}

static void what_is_not_there_or_not_ours_is_refused(void **state)
{
	struct id archive = id_new("par_");
	struct digest unknown = digest_of(bytes_of_text("unknown"));
	assert_fails(remote_store_get_machine(remote_store, sandbox.text, archive.text, &err),
		     ERR_PRECONDITION, "missing");
	assert_fails(remote_store_get_image(remote_store, unknown.hex, &err), ERR_PRECONDITION,
		     "missing");
	assert_fails(put_image(unknown.hex, NULL), ERR_PRECONDITION, "neither");
	assert_fails(remote_store_put_snapshot(remote_store, snapshot.text, "", &err),
		     ERR_PRECONDITION, "not on");
	assert_fails(put_image("../source", NULL), ERR_INVALID, "digest");
	assert_fails(remote_store_get_snapshot(remote_store, "../machines", &err), ERR_INVALID,
		     "id");
	assert_fails(remote_store_get_machine(remote_store, "..", archive.text, &err), ERR_INVALID,
		     "id");

	struct path evidence = files_path(&machine, DNS_BINDINGS_FILE);
	assert_int_equal(unlink(evidence.text) || symlink("../../firmware", evidence.text), 0);
	assert_fails(remote_store_put_machine(remote_store, sandbox.text, "", &archive, &err),
		     ERR_INTERNAL, "link");
	assert_int_equal(unlink(evidence.text) || mkfifo(evidence.text, 0600), 0);
	assert_fails(remote_store_put_machine(remote_store, sandbox.text, "", &archive, &err),
		     ERR_INTERNAL, "not a file of the daemon's");
	assert_int_equal(bucket.count, 0);
}

static void assert_holds(const char *image, const char *its_snapshot, const char *its_sandbox)
{
	scoped(holdings) holdings = { 0 };
	assert_done(holdings_list(&holdings, &err));
	const struct strings *lists[] = { &holdings.images, &holdings.snapshots,
					  &holdings.sandboxes };
	const char *wanted[] = { image, its_snapshot, its_sandbox };
	for (size_t i = 0; i < COUNT(lists); i++) {
		assert_int_equal(lists[i]->count, wanted[i] != NULL);
		assert_true(!wanted[i] || strings_contain(lists[i], wanted[i]));
	}
}

static void holdings_follow_the_files(void **state)
{
	struct id spare = id_new("sbx_");
	write_text(path_of("spares/%s", spare.text).text, "");
	clone_into(files_of(spare.text), machine.folder, files_clone);
	clone_into(files_of("draft-1"), machine.folder, files_clone);
	assert_holds(NULL, NULL, sandbox.text);
	take_snapshot(files_clone);
	assert_done(put_image(manifest.image.hex, NULL));
	assert_holds(manifest.image.hex, snapshot.text, sandbox.text);

	struct id archive = put_machine();
	go_to("b");
	assert_holds(NULL, NULL, NULL);
	get_machine(archive);
	assert_holds(manifest.image.hex, NULL, sandbox.text);
	assert_int_equal(count_in("bases"), 2); /* with the reference */
	assert_done(files_drop_memory(&machine, &err));
	assert_int_equal(unlink(artifact_path(manifest.image.hex).text), 0);
	assert_holds(NULL, NULL, sandbox.text);
	assert_int_equal(count_in("bases") + count_in("images"), 1);
}

static void sweep_but(const char *name)
{
	scoped(strings) kept = { 0 };
	if (name)
		strings_add(&kept, "%s", name);
	assert_done(remote_store_sweep(remote_store, &kept, GRACE, &err));
}

static void a_sweep_leaves_a_kept_machine_whole(void **state)
{
	struct id first = put_machine(), second = put_machine();
	bucket.clock_ms += 2 * GRACE;
	sweep_but(second.text);
	go_to("b");
	assert_fails(remote_store_get_machine(remote_store, sandbox.text, first.text, &err),
		     ERR_PRECONDITION, "missing");
	get_machine(second);
	sweep_but(NULL);
	assert_int_equal(bucket.count, 0);

	struct id third = put_machine();
	go_to("c");
	get_machine(third);
	assert_suspended_as_on("a", machine.folder);
}

/* It has 4 MiB of its own, on its disk and in its memory. */
static struct id put_working_machine(void)
{
	assert_done(files_spend_snapshot(&machine, &err));
	assert_done(files_prepare_launch(&machine, &err));
	assert_done(files_prepare_save(&machine, &err));
	write_noise(files_path(&machine, VM_DISK).text, MIB(30), MIB(2), 1);
	write_noise(files_path(&machine, VM_NEXT_MEMORY).text, MIB(10), MIB(2), 2);
	write_noise(files_path(&machine, VM_NEXT_STATE).text, 0, 300, 2);
	assert_done(files_finish_save(&machine, &err));
	assert_done(files_commit_save(&machine, &err));
	assert_done(files_settle_save(&machine, &err));
	struct id archive = put_machine();
	assert_true(bucket.bytes_put > MIB(4));
	return archive;
}

static void only_what_changed_since_the_parent_travels(void **state)
{
	struct id first = put_working_machine();
	go_to("b");
	get_machine(first);
	run_and_suspend(22);
	struct id second = put_machine_after(first.text);
	assert_in_range(bucket.bytes_put, KIB(16), KIB(64));
	go_to("a");
	get_machine(second);
	assert_in_range(bucket.bytes_got, KIB(16), KIB(64));
	assert_suspended_as_on("b", machine.folder);
	go_to("c");
	get_machine(second);
	assert_suspended_as_on("b", machine.folder);
}

static void what_was_erased_since_the_parent_stays_erased(void **state)
{
	struct id first = put_working_machine();
	assert_done(files_drop_memory(&machine, &err));
	auto_fd int disk = open(files_path(&machine, VM_DISK).text, O_WRONLY | O_CLOEXEC);
	assert_int_equal(
		fallocate(disk, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, MIB(30), MIB(1)), 0);
	struct id second = put_machine_after(first.text);
	go_to("b");
	get_machine(second);
	assert_as_on("a", machine.folder, STRINGS(VM_DISK));
	assert_false(files_have(&machine, VM_MEMORY));
}

static void a_long_chain_starts_anew_and_its_old_links_are_swept(void **state)
{
	struct id first = put_working_machine(), last = first;
	size_t whole_puts = 0;
	for (size_t i = 0; i < ARCHIVE_CHAIN_MAX + 2; i++) {
		run_and_suspend(22 + i);
		last = put_machine_after(last.text);
		whole_puts += bucket.bytes_put > MIB(2);
	}
	assert_int_equal(whole_puts, 1);
	bucket.clock_ms += 2 * GRACE;
	sweep_but(last.text);
	assert_int_equal(bucket_count(&bucket, path_of("parcels/%s", first.text).text), 0);
	go_to("b");
	get_machine(last);
	assert_suspended_as_on("a", machine.folder);
}

static void a_parent_that_was_swept_is_not_built_on(void **state)
{
	struct id first = put_working_machine();
	bucket.clock_ms += 2 * GRACE;
	sweep_but(NULL);
	run_and_suspend(22);
	struct id second = put_machine_after(first.text);
	go_to("b");
	get_machine(second);
	assert_suspended_as_on("a", machine.folder);
}

static void a_damaged_reference_is_noticed_and_done_without(void **state)
{
	struct id first = put_working_machine();
	go_to("b");
	get_machine(first);
	run_and_suspend(22);
	struct id second = put_machine_after(first.text);
	go_to("a");
	write_noise(path_of("bases/%s/" VM_DISK, first.text).text, MIB(30), 1, 99);
	get_machine(second);
	assert_suspended_as_on("b", machine.folder);
}

static void an_image_shares_the_pieces_of_its_base(void **state)
{
	struct digest derived;
	write_noise("source", 0, KIB(100), 5);
	write_noise("source", KIB(100), KIB(4), 6);
	auto_fd int source = open("source", O_RDONLY | O_CLOEXEC);
	assert_done(artifact_import(source, &derived, &err));
	assert_done(put_image(manifest.image.hex, NULL));
	bucket.bytes_put = 0;
	assert_done(put_image(derived.hex, manifest.image.hex));
	assert_in_range(bucket.bytes_put, KIB(4), KIB(8));
	bucket.clock_ms += 2 * GRACE;
	sweep_but(derived.hex);
	go_to("b");
	assert_done(remote_store_get_image(remote_store, derived.hex, &err));
	assert_as_on("a", ARTIFACTS, STRINGS(derived.hex));
}

/* The upload is slow, and a sweep takes all that has grown old meanwhile. */
static void sweep_at_a_piece(const char *call, const char *key)
{
	if (!text_equal(call, "put") || !text_after(key, "parcels/par_") || strstr(key, "/index"))
		return;
	bucket.before = NULL;
	bucket.clock_ms += 2 * GRACE;
	sweep_but(NULL);
}

static void a_slow_put_brings_back_what_a_sweep_took(void **state)
{
	bucket.before = sweep_at_a_piece;
	struct id archive = put_machine();
	assert_true(bucket.bytes_put > 2 * BOOTED);
	go_to("b");
	get_machine(archive);
	assert_suspended_as_on("a", machine.folder);
}

static void putting_an_image_again_renews_and_mends_it(void **state)
{
	assert_done(put_image(manifest.image.hex, NULL));
	bucket.clock_ms += 2 * GRACE;
	bucket.bytes_put = 0;
	assert_done(put_image(manifest.image.hex, NULL));
	assert_in_range(bucket.bytes_put, 1, KIB(1));
	sweep_but(NULL);
	assert_int_equal(bucket.count, 2);

	assert_done(blobs_remove(&bucket.blobs, bucket.objects[0].key, &err));
	assert_done(put_image(manifest.image.hex, NULL));
	go_to("b");
	assert_done(remote_store_get_image(remote_store, manifest.image.hex, &err));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static int run_all(void *unused)
{
	const struct CMUnitTest tests[] = {
		TEST(a_machine_arrives_with_all_that_it_pins),
		TEST(only_what_differs_from_the_template_travels_twice),
		TEST(without_a_template_the_memory_travels_whole),
		TEST(a_save_that_was_not_settled_is_carried),
		TEST(what_has_no_memory_needs_only_its_image),
		TEST(a_snapshot_opens_elsewhere_and_passes_its_base_on),
		TEST(what_is_here_costs_no_request),
		TEST(a_get_that_fails_at_any_request_changes_no_machine),
		TEST(a_put_that_fails_at_any_request_can_be_repeated),
		TEST(an_interrupted_get_leaves_nothing),
		TEST(equal_gets_share_one_download_and_one_failure),
		TEST(a_damaged_base_is_noticed_and_fetched_again),
		TEST(a_get_keeps_the_disks_reserve),
		TEST(what_is_not_there_or_not_ours_is_refused),
		TEST(holdings_follow_the_files),
		TEST(a_sweep_leaves_a_kept_machine_whole),
		TEST(only_what_changed_since_the_parent_travels),
		TEST(what_was_erased_since_the_parent_stays_erased),
		TEST(a_long_chain_starts_anew_and_its_old_links_are_swept),
		TEST(a_parent_that_was_swept_is_not_built_on),
		TEST(a_damaged_reference_is_noticed_and_done_without),
		TEST(an_image_shares_the_pieces_of_its_base),
		TEST(a_slow_put_brings_back_what_a_sweep_took),
		TEST(putting_an_image_again_renews_and_mends_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
	return fiber_run(run_all, NULL);
}
