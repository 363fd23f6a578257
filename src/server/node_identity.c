#include "server/node_identity.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

#define IDENTITY_FILE "node.json"

bool node_identity_exists(void)
{
	return !file_is_absent(AT_FDCWD, IDENTITY_FILE);
}

int node_identity_save(const struct digest *cluster, const struct id *node_id, struct error *err)
{
	json_auto_t *record = json_pack("{ss ss}", "cluster", cluster->hex, "id", node_id->text);
	scoped(buffer) text = { 0 };
	auto_fd int folder = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	json_write(record, &text);
	if (folder < 0)
		return error_sys(err, "open the data folder");
	return file_replace(folder, IDENTITY_FILE, buffer_bytes(&text), 0600, err);
}

int node_identity_ensure(const struct digest *cluster, struct id *node_id, struct error *err)
{
	if (!node_identity_exists()) {
		*node_id = id_new("node_");
		return node_identity_save(cluster, node_id, err);
	}
	json_auto_t *record = json_read_file(IDENTITY_FILE, err);
	if (!record)
		return -1;
	if (!id_valid(json_get_text(record, "id"), "node_") ||
	    !text_equal(json_get_text(record, "cluster"), cluster->hex))
		return error_set(err, ERR_PRECONDITION,
				 "this data folder belongs to another cluster");
	text_copy(node_id->text, json_get_text(record, "id"));
	return 0;
}
