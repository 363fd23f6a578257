#include "build/steps/git_source.h"

#include "base/alloc.h"
#include "build/job_log.h"

#define CHECKOUT "/checkout"
#define OUTPUT_MAX KIB(256)

/* The scripts get every part of the URL as a variable, so none of it is read as a command. Git
 * offers the secrets' placeholders, which the gateway replaces for their own hosts only. */
#define SET_UP                                                                         \
	"export GIT_TERMINAL_PROMPT=0 GIT_ALLOW_PROTOCOL=https:http:git\n"             \
	"[ -z \"$GIT_AUTH_HEADER\" ] ||\n"                                             \
	"  git config --global http.extraHeader \"Authorization: $GIT_AUTH_HEADER\"\n" \
	"[ -z \"$GIT_AUTH_TOKEN\" ] || git config --global credential.helper \\\n"     \
	"  '!echo username=x-access-token; echo \"password=$GIT_AUTH_TOKEN\"; :'\n"

static const char list_script[] = SET_UP "git ls-remote -- \"$remote\" \"$ref\" \"$ref^{}\"\n";

/* Not every server can send one commit alone, and the ref may have moved since it was resolved. */
static const char checkout_script[] = SET_UP
	"git init -q " CHECKOUT "\n"
	"cd " CHECKOUT "\n"
	"git remote add origin \"$remote\"\n"
	"case $ref in refs/*) want=+$ref:$ref ;; *) want=$commit ;; esac\n"
	"git fetch -q --update-head-ok --depth=1 origin \"$want\" 2>/dev/null &&\n"
	"  git cat-file -e \"$commit\" 2>/dev/null ||\n"
	"  git fetch -q --tags $([ ! -e .git/shallow ] || echo --unshallow) origin\n"
	"git checkout -q --force --detach \"$commit\"\n"
	"[ -n \"$skips_submodules\" ] || git submodule -q update --init --recursive --depth=1 ||\n"
	"  git submodule -q update --init --recursive\n"
	"if [ -z \"$keeps_git_folder\" ]; then\n"
	"  find . -name .git -prune -exec rm -rf {} +\n"
	"else\n"
	"  git remote set-url origin \"$public_remote\"\n"
	"  git submodule -q sync --recursive\n"
	"fi\n";

void git_source_free(struct git_source *source)
{
	if (!source)
		return;
	build_sandbox_clear(&source->sandbox);
	git_url_clear(&source->url);
	free(source);
}

static int open_sandbox(struct git_source *source, struct error *err)
{
	if (source->sandbox.spec)
		return 0;
	struct build_job *job = source->job;
	const struct caller nobody = { "" }; /* who sees the shared template, and no namesake */
	struct template_ref ref;
	struct cache_entry seed = { .owner = job->record.owner };
	json_auto_t *config = NULL;
	if (template_ref_parse(SEED_TEMPLATE, &ref, err) < 0 ||
	    templates_hold_image(job->parts->templates, &nobody, &ref, &seed, &config, err) < 0)
		return -1;
	return job_open_sandbox(job, &source->sandbox, &seed, err);
}

static int keep_output(void *context, struct bytes piece, struct error *err)
{
	struct buffer *output = context;
	if (output->len + piece.len > OUTPUT_MAX)
		return error_set(err, ERR_TOO_LARGE, "git has printed over 256 KiB");
	buffer_add(output, piece);
	return 0;
}

static void add_variables(const struct git_source *source, const char *ref, struct strings *env)
{
	const struct git_url *url = &source->url;
	strings_add(env, "remote=%s", url->remote);
	strings_add(env, "public_remote=%s", url->public_remote);
	strings_add(env, "ref=%s", ref);
	strings_add(env, "commit=%s", source->commit);
	strings_add(env, "keeps_git_folder=%s", url->keeps_git_folder ? "yes" : "");
	strings_add(env, "skips_submodules=%s", url->skips_submodules ? "yes" : "");
}

/* The output goes to the log only if the script fails. */
static int run_script(struct git_source *source, const char *script, const char *ref,
		      struct buffer *output, struct error *err)
{
	scoped(process_spec) command = { .cwd = "/" };
	strings_add_all(&command.argv, STRINGS("/bin/sh", "-ec", script));
	add_variables(source, ref, &command.env);
	struct build_process process;
	if (open_sandbox(source, err) < 0 ||
	    build_sandbox_spawn(&source->sandbox, &command, &process, err) < 0 ||
	    build_sandbox_follow(&source->sandbox, &process, NEVER,
				 &(struct byte_sink){ keep_output, output }, err) < 0)
		return -1;
	build_sandbox_kill(&source->sandbox, &process);
	if (!process.status)
		return 0;
	struct byte_sink log = job_log_sink(source->job);
	log.put(log.context, buffer_bytes(output), err);
	return error_set(err, ERR_PRECONDITION, "git could not fetch %.200s",
			 source->url.public_remote);
}

static bool is_commit_id(const char *text)
{
	return text_made_of(text, LOWER_HEX, 40, 40);
}

/* Looks for the line "ID<tab>NAME" in the output of ls-remote. */
static bool find_listed(const struct buffer *listing, const char *name,
			char commit[static DIGEST_SIZE])
{
	auto_free char *copy = xstrdup(buffer_text(listing));
	for (char *rest = copy; rest;) {
		char *listed = strsep(&rest, "\n");
		const char *id = strsep(&listed, "\t");
		if (text_equal(listed, name) && is_commit_id(id))
			return text_format(commit, DIGEST_SIZE, "%s", id);
	}
	return false;
}

/* A branch comes before a tag of the same name. An annotated tag is followed to its commit. */
static int resolve_ref(struct git_source *source, const char *ref, struct error *err)
{
	static const char *const prefixes[] = { "", "refs/", "refs/heads/", "refs/tags/" };
	scoped(buffer) listing = { 0 };
	if (run_script(source, list_script, ref, &listing, err) < 0)
		return -1;
	FOREACH(prefix, prefixes) {
		text_print(source->full_ref, "%s%s", *prefix, ref);
		if (find_listed(&listing, path_of("%s^{}", source->full_ref).text,
				source->commit) ||
		    find_listed(&listing, source->full_ref, source->commit))
			return 0;
	}
	return error_set(err, ERR_NOT_FOUND,
			 "%.200s has no branch or tag %.100s; a commit needs its whole id",
			 source->url.public_remote, ref);
}

int git_source_resolve(struct git_source *source, struct error *err)
{
	const struct git_url *url = &source->url;
	if (is_commit_id(url->ref))
		text_copy(source->commit, url->ref);
	else if (resolve_ref(source, *url->ref ? url->ref : "HEAD", err) < 0)
		return -1;
	build_sandbox_clear(&source->sandbox); /* the stage's own may need its room */
	if (!text_after(source->commit, url->checksum))
		return error_set(err, ERR_PRECONDITION,
				 "the checksum is not that of the commit, %s", source->commit);
	job_log_line(source->job, "commit %s", source->commit);
	return 0;
}

struct digest git_source_digest(const struct git_source *source)
{
	const struct git_url *url = &source->url;
	return digest_of_json(json_pack("[o s o o b b]", json_text(url->remote), source->commit,
					json_text(url->keeps_git_folder ? source->full_ref : ""),
					json_text(url->folder), url->keeps_git_folder,
					url->skips_submodules));
}

static int pack_checkout(const struct git_source *source, struct bundle *bundle, struct error *err)
{
	scoped(file_link) link = { 0 };
	struct byte_sink sink = bundle_sink(bundle);
	if (job_open_files(source->job, &source->sandbox, NULL, &link, err) < 0 ||
	    guest_pack(&link, CHECKOUT "/.", 0, err) < 0)
		return -1;
	return file_link_receive_data(&link, &sink, err);
}

int git_source_fetch(struct git_source *source, struct bundle *bundle, struct error *err)
{
	scoped(buffer) output = { 0 };
	if (run_script(source, checkout_script, source->full_ref, &output, err) < 0 ||
	    pack_checkout(source, bundle, err) < 0)
		return -1;
	build_sandbox_clear(&source->sandbox);
	return bundle_index_archive(bundle, err);
}
