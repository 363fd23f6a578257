#include "build/sources/boot_files.h"

#include "base/text.h"

#define GATEWAY_ROOT "usr/local/share/ca-certificates/airlock.crt"
#define TRUSTED_ROOTS "etc/ssl/certs/ca-certificates.crt"

// clang-format off
static const char *const files[] = {
	"etc/hostname", "etc/hosts", "etc/machine-id", "etc/resolv.conf",
	"etc/profile.d/00-airlock.sh", "etc/sudoers.d/00-airlock",
	GATEWAY_ROOT,
};

/* Each comes before its parent, and goes only if it is empty. */
static const char *const folders[] = {
	"dev", "proc", "sys", "tmp", "lib/modules", "run",
	"etc/profile.d", "etc/sudoers.d", "etc/ssl/certs", "etc/ssl", "etc",
	"usr/local/share/ca-certificates", "usr/local/share", "usr/local", "usr",
	"var/lib/containerd", "var/lib/containers", "var/lib/docker", "var/lib", "var",
};
// clang-format on

static bool has_shell(const struct bundle *root)
{
	char shell[TAR_NAME_MAX];
	return bundle_resolve(root, "bin/sh", shell) && bundle_find(root, shell);
}

static bool trusts_only_the_gateway(const struct bundle *root)
{
	const struct bundle_item *all = bundle_find(root, TRUSTED_ROOTS);
	const struct bundle_item *ours = bundle_find(root, GATEWAY_ROOT);
	return all && ours && text_equal(all->digest.hex, ours->digest.hex);
}

static bool is_empty_folder(const struct bundle *root, const char *name)
{
	const struct bundle_item *item = bundle_find(root, name);
	return item && item->type == TAR_FOLDER && !bundle_has_items_below(root, name);
}

void boot_files_remove(struct bundle *root)
{
	if (has_shell(root))
		return;
	if (trusts_only_the_gateway(root))
		bundle_remove(root, TRUSTED_ROOTS);
	FOREACH(name, files)
		bundle_remove(root, *name);
	FOREACH(name, folders)
		if (is_empty_folder(root, *name))
			bundle_remove(root, *name);
}
