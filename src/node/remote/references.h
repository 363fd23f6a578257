/* A reference is a local copy of an archive's large files, as they were when it was made. The next
 * archive is uploaded as its differences from them, and a later one is downloaded on top of them.
 * It shares its blocks with the folder that it was made of, and lies in BASES under the archive's
 * name. The folder of a snapshot serves as its own. */
#pragma once

#include "node/storage/machine_files.h"

/* The files that are stored as their differences from the parent's. */
extern const char *const *const referenced_files;

bool reference_name_valid(const char *name); /* that of a machine's archive, or of a snapshot */

/* Finds a folder that has the archive's files. */
bool reference_find(const char *name, struct machine_files *files);

/* `owner` is the sandbox that it is kept for. With `is_immutable`, no file of `source` is ever
 * written again. It waits. */
int reference_keep(const char *name, const char *owner, const struct machine_files *source,
		   bool is_immutable, struct error *err);
int reference_drop(const char *name, struct error *err); /* it waits */

struct machine_files reference_files(const char *name);
struct id reference_owner(const char *name); /* empty if it is unknown; it blocks */

/* Copies the named files of a reference into a folder, with the caches of their sums. It blocks. */
int reference_clone(const struct machine_files *reference, const struct strings *names, int dir,
		    struct error *err);
