/* A survey of the disk space on a node. The caller says who holds which machines, snapshots and
 * images, and the node fills in what each holder has to itself and what it shares. */
#pragma once

#include "base/encoding.h"

enum space_kind {
	SPACE_SANDBOXES,
	SPACE_SNAPSHOTS,
	SPACE_TEMPLATES,
	SPACE_BUILD_CACHE,
	SPACE_SPARES, /* the node adds the holders of these two to a survey that covers the host */
	SPACE_OTHER,
	SPACE_KIND_COUNT,
};

/* A block counts once, however many files refer to it. It is exclusive if nothing else does. */
struct space_use {
	uint64_t bytes, exclusive_bytes;
};

struct space_holder {
	enum space_kind kind;
	bool has_files;
	bool is_measured; /* false if the survey ended before it came to this holder */
	struct space_use use;
};

enum space_part_type { PART_MACHINE, PART_SNAPSHOT, PART_IMAGE /* with its booted templates */ };

struct space_part {
	enum space_part_type type;
	char name[DIGEST_SIZE]; /* an id, or an image's digest */
	bool is_pinned;         /* it would outlast its holder, so none of it is exclusive */
	uint32_t holder;
};

struct space_file_system {
	const char *folder; /* the first of the node's folders that lies on it; a literal */
	const char *type;   /* a literal, or NULL if it is unknown */
	uint64_t size_bytes, used_bytes, available_bytes;
	uint64_t counted_bytes; /* what the survey has found on it */
};

#define SPACE_FILE_SYSTEMS_MAX 8

struct space_survey {
	bool covers_host; /* also all files that no part names, and the file systems */
	int64_t deadline;
	struct space_holder *holders;
	size_t holder_count;
	struct space_part *parts;
	size_t part_count;

	bool is_complete; /* false if it has run out of time or memory */
	struct space_use kinds[SPACE_KIND_COUNT];
	uint64_t total_bytes;
	struct space_file_system file_systems[SPACE_FILE_SYSTEMS_MAX];
	size_t file_system_count;
};

void space_add_holder(struct space_survey *survey, enum space_kind kind);
/* Gives the part to the holder that was added last. */
void space_add_part(struct space_survey *survey, enum space_part_type type, const char *name,
		    bool is_pinned);
void space_survey_clear(struct space_survey *survey);
