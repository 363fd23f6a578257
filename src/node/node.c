#include "node/node.h"

#include <stdlib.h>

const struct vm_size default_vm_size = { .vcpu = 1, .memory_mib = 512, .disk_mib = 10240 };

int node_check_disk(struct node *node, struct error *err)
{
	struct node_info info;
	node->ops->describe(node, &info);
	if (info.disk_is_low)
		return error_set(err, ERR_CAPACITY, "the host's free disk is below its reserve");
	return 0;
}

bool spare_orders_alike(const struct spare_order *a, const struct spare_order *b)
{
	return text_equal(a->image.hex, b->image.hex) && text_equal(a->snapshot, b->snapshot) &&
	       memcmp(&a->size, &b->size, sizeof(a->size)) == 0;
}

void process_spec_clear(struct process_spec *spec)
{
	strings_clear(&spec->argv);
	strings_clear(&spec->env);
}

void process_list_clear(struct process_list *list)
{
	free(list->items);
	*list = (struct process_list){ 0 };
}

void process_output_clear(struct process_output *output)
{
	free(output->chunks);
	buffer_clear(&output->storage);
	*output = (struct process_output){ 0 };
}

void certificate_clear(struct certificate *certificate)
{
	buffer_clear(&certificate->certificate);
	buffer_clear(&certificate->key);
}
