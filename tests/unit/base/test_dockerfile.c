/* A Dockerfile's words and lines, its mounts, modes and Git URLs, and the names of images. */
#include "base/alloc.h"
#include "build/sources/registry.h"
#include "build/syntax/dockerfile.h"
#include "build/syntax/file_mode.h"
#include "build/syntax/git_url.h"
#include "build/syntax/mount_spec.h"
#include "build/syntax/words.h"
#include "unit.h"

static void words_expand_as_for_docker(void **state)
{
	static const char *const cases[][2] = {
		{ "$A-${A}x$Ax", "a.b.c-a.b.cx" },
		{ "'$A' \"$A 'q'\" \\$A", "$A a.b.c 'q' $A" },
		{ "a\\ b\"\\n\\\"\"", "a b\\n\"" },
		{ "${E:-x}|${E-x}|${U-x}|${U:-$A}", "x||x|a.b.c" },
		{ "${E:+x}|${E+x}|${U+x}", "|x|" },
		{ "${A#*.}|${A##*.}|${A%.*}|${A%%.*}", "b.c|c|a.b|a" },
		{ "${A/./-}|${A//./}|${A/.*/$A}|${A//x/y}|${U/a/b}", "a-b.c|abc|aa.b.c|a.b.c|" },
		{ "5$", "5$" },
		{ "${A" },
		{ "${}" },
		{ "${A:-x" },
		{ "${A/a}" },
		{ "${U:?}" },
		{ "\"open" },
	};
	json_auto_t *variables = json_pack("{ss ss}", "A", "a.b.c", "E", "");
	FOREACH(row, cases) {
		auto_free char *got = word_expand((*row)[0], &(struct expander){ variables, '\\' },
						  &(struct error){ 0 });
		if (got ? !text_equal(got, (*row)[1]) : (*row)[1] != NULL)
			fail_msg("%s gave %s", (*row)[0], got ? got : "an error");
	}
}

static void the_last_instruction_is_read(void **state)
{
	static const char *const cases[][3] = {
		{ "\xef\xbb\xbf"
		  "FROM a",
		  "line 1", "a" },
		{ "FROM a\r\n\r\n  run\tb \\  \r\n # c\r\n\r\n d \r\n", "line 3", "b  d" },
		{ "# escape=`\nFROM a\nRUN b`\nc\\", "line 3", "bc\\" },
		{ "# a comment\n# escape=`\nFROM a\nRUN b`", "line 4", "b`" },
		{ "FROM a\nRUN echo '<<A' $((1<<2)) $((1 << B)) <<<c\nUSER b", "line 3", "b" },
		{ "FROM a\nRUN <<A\nFROM b\n\\\nA\nCOPY --from=a --link b c", "line 6", "b c" },
		{ "FROM a\nRUN b \\", "line 2", "b" },
		{ "FROM a\nRUN --mount=\"dst=/a b\" \\\n --network=none c", "line 2", "c" },
		{ "FROM a\nonbuild RUN <<A\nFROM b\nA", "line 2", "RUN <<A\nFROM b\nA\n" },
	};
	FOREACH(row, cases) {
		scoped(plan) plan = { 0 };
		struct error err;
		if (dockerfile_parse((*row)[0], &plan, &err) < 0)
			fail_msg("%s: %s", (*row)[0], err.text);
		assert_string_equal(plan.instructions[plan.count - 1].place, (*row)[1]);
		assert_string_equal(plan.instructions[plan.count - 1].rest, (*row)[2]);
	}
}

static char *describe_mount(const char *flag, struct error *err)
{
	json_auto_t *variables = json_pack("{ss ss}", "A", "a,b", "E", "");
	scoped(mount_spec) spec = { 0 };
	if (mount_spec_read(flag, &(struct expander){ variables, '\\' }, &spec, err) < 0)
		return xstrdup(err->text);
	return xformat("%s on %s, id %s, %s%s%s, %o %d:%d, size %d", spec.source,
		       spec.target ?: "nothing", spec.id ?: "none", spec.is_read_only ? "ro" : "rw",
		       spec.is_required ? " required" : "", spec.is_locked ? " locked" : "",
		       (unsigned)spec.mode, (int)spec.uid, (int)spec.gid, (int)spec.size);
}

static void mounts_are_read_as_by_buildkit(void **state)
{
	static const char *const cases[][2] = {
		{ "target=.", "/ on ., id none, ro, 0 0:0, size 0" },
		{ "Type=BIND,src=$A,dst='/a b',ro,readwrite", "a,b on /a b, id none, rw," },
		{ "\\\"target=/a,b\\\",readonly=false", "on /a,b, id none, rw," },
		{ "type=cache,destination=/c,id=$E", "on /c, id none, rw, 755 0:0" },
		{ "type=cache,dst=/c,sharing=locked,ro,mode=0700,uid=1,gid=2",
		  "ro locked, 700 1:2" },
		{ "type=tmpfs,dst=/t,size=1.5MiB", "rw, 0 0:0, size 1572864" },
		{ "type=tmpfs,dst=/t,size=4096", "size 4096" },
		{ "type=secret,id=a,required", "on /run/secrets/a, id a, ro required, 400" },
		{ "type=secret,target=/x/key,required=0", "on /x/key, id key, ro, 400" },
		{ "type=secret,id=a,env=A", "on nothing, id a" },
		{ "from=a", "/ on ., id none, ro" },
		{ "type=volume,dst=/a", "no type 'volume'" },
		{ "type=secret", "needs an id or a target" },
		{ "dst=/a,sharing=locked", "type=bind has no option 'sharing'" },
		{ "dst=/a,source", "needs a value for source" },
		{ "dst=/a,rw=maybe", "rw must be true or false" },
		{ "type=cache,dst=/a,uid=ann", "uid must be a number" },
		{ "type=cache,dst=/a,mode=9", "mode must be octal" },
		{ "type=cache,dst=/a,sharing=no", "sharing must be" },
		{ "type=tmpfs,dst=/a,size=-1", "size must be" },
	};
	FOREACH(row, cases) {
		auto_free char *got = describe_mount((*row)[0], &(struct error){ 0 });
		if (!strstr(got, (*row)[1]))
			fail_msg("%s gave %s", (*row)[0], got);
	}
}

static void modes_change_as_by_chmod(void **state)
{
	static const struct {
		const char *text;
		bool is_folder;
		uint64_t before, after; /* the second is 0 for a text that is refused */
	} cases[] = {
		{ "0640", false, 0755, 0640 },
		{ "+x", false, 0644, 0755 },
		{ "u=rwX,go=rX", false, 0600, 0644 },
		{ "u=rwX,go=rX", true, 0600, 0755 },
		{ "a+X", false, 0700, 0711 },
		{ "g=u,o-r+t", false, 0604, 01660 },
		{ "u+s", false, 0755, 04755 },
		{ "u", false, 0644 },
		{ "u+x,", false, 0644 },
		{ "888", false, 0644 },
	};
	FOREACH(row, cases) {
		uint64_t mode = row->before;
		if (!file_mode_apply(row->text, row->is_folder, &mode))
			mode = 0;
		if (mode != row->after)
			fail_msg("%s gave %o", row->text, (unsigned)mode);
	}
}

static char *describe_git_url(const char *text, struct error *err)
{
	scoped(git_url) url = { 0 };
	if (!git_url_is_one(text))
		return xstrdup("no repository");
	if (git_url_parse(text, &url, err) < 0)
		return xstrdup(err->text);
	return xformat("%s|%s|%s|%s", url.public_remote, url.ref, url.folder, url.checksum);
}

static void git_urls_are_read_as_by_buildkit(void **state)
{
	static const char *const cases[][2] = {
		{ "https://me:key@a.test/b.git", "https://a.test/b.git|||" },
		{ "http://a.test/b.git#pull/1/head:c/d", "http://a.test/b.git|pull/1/head|c/d|" },
		{ "git://a.test/b#:c", "git://a.test/b||c|" },
		{ "https://a.test/b.git?tag=v1&subdir=c&checksum=12", "b.git|refs/tags/v1|c|12" },
		{ "https://a.test/b.git?commit=12&keep-git-dir=1", "b.git|12||12" },
		{ "https://a.git", "no repository" },
		{ "https://a.test/b.tar?c.git", "no repository" },
		{ "b.git", "no repository" },
		{ "icon@2x.png", "no repository" },
		{ "git@a.test:b/c.git", "no SSH keys" },
		{ "https://a.test/b.git#--upload-pack=c", "is no branch" },
		{ "https://a.test/b.git?tag=a#b", "names a part twice" },
		{ "https://a.test/b.git?depth=1", "no parameter 'depth'" },
	};
	FOREACH(row, cases) {
		auto_free char *got = describe_git_url((*row)[0], &(struct error){ 0 });
		if (!strstr(got, (*row)[1]))
			fail_msg("%s gave %s", (*row)[0], got);
	}
}

static void images_are_named_as_for_docker(void **state)
{
	static const char *const cases[][2] = {
		{ "alpine", "docker.io library/alpine latest" },
		{ "team/app:1.2", "docker.io team/app 1.2" },
		{ "index.docker.io/python:3-slim", "docker.io library/python 3-slim" },
		{ "localhost/a", "localhost a latest" },
		{ "http://a.test:5000/b/c:d", "a.test:5000 b/c d" },
		{ "" },
		{ "Upper" },
		{ "a.test/" },
		{ "a/../b" },
		{ "a:" },
		{ "a:b/c?d" },
		{ "a@sha256:12" },
	};
	FOREACH(row, cases) {
		struct image_ref ref;
		auto_free char *got =
			image_ref_parse((*row)[0], &ref, &(struct error){ 0 }) < 0
				? NULL
				: xformat("%s %s %s", ref.host, ref.repository, ref.tag);
		if (got ? !text_equal(got, (*row)[1]) : (*row)[1] != NULL)
			fail_msg("%s gave %s", (*row)[0], got ? got : "an error");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(words_expand_as_for_docker),
		cmocka_unit_test(the_last_instruction_is_read),
		cmocka_unit_test(mounts_are_read_as_by_buildkit),
		cmocka_unit_test(modes_change_as_by_chmod),
		cmocka_unit_test(git_urls_are_read_as_by_buildkit),
		cmocka_unit_test(images_are_named_as_for_docker),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
