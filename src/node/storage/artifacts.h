/* Files that machines depend on, kept under their SHA-256 digest and never changed: kernels, base
 * images, VMMs. A sandbox thus survives an upgrade of any of them. All of it blocks. */
#pragma once

#include "base/encoding.h"
#include "base/file.h"

#define ARTIFACTS "artifacts"

struct path artifact_path(const char *digest);
bool artifact_exists(const char *digest);
uint64_t artifact_size(const char *digest); /* without its holes; 0 if it is missing */

/* Copies the file in, unless it has been seen before and is unchanged. */
int artifact_import(int fd, struct digest *digest, struct error *err);

/* Moves in the open file `draft`, unless there is an artifact of that digest. */
int artifact_adopt(int fd, const char *draft, const struct digest *digest, struct error *err);

/* Moves in a file that is mostly holes. Its digest is of the blocks that are not all zero, each
 * after its offset. */
int artifact_adopt_sparse(const char *path, struct digest *digest, uint64_t *size_bytes,
			  struct error *err);

/* A bundle is a folder with a program and all that it loads: its libraries, and whichever of
 * `data_files` one of `data_folders` has. */
struct bundle_source {
	int program;
	const char *name;
	const char *const *data_folders, *const *data_files; /* may be NULL */
};
int artifact_import_bundle(const struct bundle_source *source, struct digest *digest,
			   struct error *err);

/* Removes every artifact whose digest is not among `kept`. No import may be under way. */
int artifacts_remove_except(const struct strings *kept, struct error *err);
