#include "build/sources/image_source.h"

#include "base/file.h"

#define DOCUMENT_MAX MIB(4)
#define DOCUMENT_VALUES_MAX 100000
#define INDEXES_MAX 4
#define WORTH_FINISHING MIB(64)

void image_source_clear(struct image_source *source)
{
	registry_clear(&source->registry);
}

static const char *hex_of(const json_t *descriptor)
{
	const char *hex = text_after(json_get_text(descriptor, "digest"), "sha256:");
	return digest_valid(hex) ? hex : NULL;
}

static const struct bundle_item *find_file(const struct bundle *bundle, const char *path,
					   struct error *err)
{
	char name[TAR_NAME_MAX];
	const struct bundle_item *item = NULL;
	if (path && bundle_resolve(bundle, path, name))
		item = bundle_find(bundle, name);
	if (!item || item->type != TAR_FILE) {
		error_set(err, ERR_INVALID, "the image lacks its file %.200s", path ? path : "");
		return NULL;
	}
	return item;
}

static int copy_file(const struct bundle *bundle, const char *path, const struct byte_sink *sink,
		     struct error *err)
{
	const struct bundle_item *item = find_file(bundle, path, err);
	if (!item)
		return -1;
	scoped(item_reader) reader = item_reader_of(bundle, item);
	struct byte_source source = item_source(&reader);
	return flow_copy(&source, sink, err);
}

/* Hashes and counts a blob on its way to a sink. */
struct verifier {
	const struct byte_sink *sink;
	struct digester *sum;
	uint64_t left;
	bool sink_has_failed;
	struct error sink_error;
};

/* A damaged download makes the sink fail before the digest can tell. So unless much is left, the
 * rest is still read, to report whether the download or the image itself is at fault. */
static int verify_piece(void *context, struct bytes piece, struct error *err)
{
	struct verifier *verifier = context;
	const struct byte_sink *sink = verifier->sink;
	if (piece.len > verifier->left)
		return error_set(err, ERR_INVALID,
				 "it is larger than the size that goes with its digest");
	verifier->left -= piece.len;
	digester_add(verifier->sum, piece);
	if (!verifier->sink_has_failed &&
	    sink->put(sink->context, piece, &verifier->sink_error) < 0)
		verifier->sink_has_failed = true;
	if (verifier->sink_has_failed && verifier->left > WORTH_FINISHING) {
		*err = verifier->sink_error;
		return -1;
	}
	return 0;
}

/* `kind` is where a registry keeps the blob: "manifests" or "blobs". */
static int copy_unverified(struct image_source *source, const char *kind, const json_t *descriptor,
			   const struct byte_sink *sink, struct error *err)
{
	if (!source->bundle)
		return registry_get(&source->registry, kind, json_get_text(descriptor, "digest"),
				    sink, err);
	const char *path = json_get_text(descriptor, "path");
	struct path in_layout = path_of("blobs/sha256/%s", hex_of(descriptor));
	return copy_file(source->bundle, path ? path : in_layout.text, sink, err);
}

static int copy_blob(struct image_source *source, const char *kind, const json_t *descriptor,
		     const struct byte_sink *sink, struct error *err)
{
	const char *hex = hex_of(descriptor);
	if (!hex)
		return error_set(err, ERR_INVALID,
				 "the image names a part by something other than a SHA-256 digest");
	int64_t size = json_get_int(descriptor, "size");
	owned(digester) sum = digester_new();
	struct verifier verifier = { sink, sum, (uint64_t)greater(size, 0) };
	struct byte_sink verified = { verify_piece, &verifier };
	if (copy_unverified(source, kind, descriptor, &verified, err) < 0)
		return error_wrap(err, "sha256:%.12s", hex);
	if (!text_equal(digester_result(sum).hex, hex))
		return error_set(err, ERR_INVALID, "sha256:%.12s does not match its digest", hex);
	if (verifier.sink_has_failed) {
		*err = verifier.sink_error;
		return -1;
	}
	return 0;
}

int image_source_copy_layer(struct image_source *source, const json_t *descriptor,
			    const struct byte_sink *sink, struct error *err)
{
	return copy_blob(source, "blobs", descriptor, sink, err);
}

static int put_document(void *context, struct bytes piece, struct error *err)
{
	struct buffer *text = context;
	buffer_add(text, piece);
	if (text->len > DOCUMENT_MAX)
		return error_set(err, ERR_TOO_LARGE, "a manifest or configuration is over 4 MiB");
	return 0;
}

static json_t *parse_document(const struct buffer *text, struct error *err)
{
	if (json_count_values(buffer_bytes(text)) <= DOCUMENT_VALUES_MAX)
		return json_parse(buffer_bytes(text), err);
	error_set(err, ERR_TOO_LARGE, "a manifest or configuration has too many values");
	return NULL;
}

static json_t *read_document(struct image_source *source, const char *kind,
			     const json_t *descriptor, struct error *err)
{
	scoped(buffer) text = { 0 };
	struct byte_sink sink = { put_document, &text };
	if (copy_blob(source, kind, descriptor, &sink, err) < 0)
		return NULL;
	return parse_document(&text, err);
}

/* Makes a descriptor for a file in the bundle, with its path besides the usual members. */
static json_t *describe_file(const struct bundle *bundle, const char *path, struct error *err)
{
	const struct bundle_item *item = find_file(bundle, path, err);
	if (!item)
		return NULL;
	return json_pack("{ss ss+ sI}", "path", path, "digest", "sha256:", item->digest.hex, "size",
			 (json_int_t)item->size);
}

static json_t *read_file(struct image_source *source, const char *path, struct error *err)
{
	json_auto_t *descriptor = describe_file(source->bundle, path, err);
	if (!descriptor)
		return NULL;
	return read_document(source, NULL, descriptor, err);
}

/* "app:1" and "1" both name "registry.example/app:1". */
static bool ends_with_name(const char *full, const char *wanted)
{
	if (!full || strlen(full) < strlen(wanted))
		return false;
	const char *tail = full + strlen(full) - strlen(wanted);
	if (!text_equal(tail, wanted))
		return false;
	return tail == full || tail[-1] == '/' || tail[-1] == ':';
}

static bool is_named(const json_t *entry, const char *wanted)
{
	const json_t *tags = json_object_get(entry, "RepoTags");
	for (size_t i = 0; i < json_array_size(tags); i++)
		if (ends_with_name(json_string_value(json_array_get(tags, i)), wanted))
			return true;
	const json_t *annotations = json_object_get(entry, "annotations");
	const char *oci_name = json_get_text(annotations, "org.opencontainers.image.ref.name");
	const char *containerd_name = json_get_text(annotations, "io.containerd.image.name");
	return ends_with_name(oci_name, wanted) || ends_with_name(containerd_name, wanted);
}

static bool is_unset_or(const char *text, const char *wanted)
{
	return !text || !*text || text_equal(text, wanted);
}

bool platform_is_supported(const json_t *platform)
{
	return is_unset_or(json_get_text(platform, "os"), "linux") &&
	       is_unset_or(json_get_text(platform, "architecture"), "amd64");
}

static bool is_candidate(const json_t *entry, const char *wanted)
{
	if (!platform_is_supported(json_object_get(entry, "platform")))
		return false;
	/* `docker save` lists an attestation beside the image that is its subject. */
	if (json_get_text(json_object_get(entry, "annotations"), "io.containerd.manifest.subject"))
		return false;
	return !wanted || is_named(entry, wanted);
}

/* The x86-64 level that an image needs, from "v1" up. */
static const char *cpu_level(const json_t *entry)
{
	const char *variant = json_get_text(json_object_get(entry, "platform"), "variant");
	return variant ? variant : "v1";
}

/* Picks the entry that asks the least of the CPU. With `must_be_unique`, it is an error if
 * different images fit. */
static const json_t *choose_entry(const json_t *entries, const char *wanted, bool must_be_unique,
				  struct error *err)
{
	const json_t *chosen = NULL;
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);
		if (!is_candidate(entry, wanted))
			continue;
		if (chosen && must_be_unique && !text_equal(hex_of(entry), hex_of(chosen))) {
			error_set(err, ERR_INVALID,
				  "it holds several images; say which, by its tag");
			return NULL;
		}
		if (!chosen || strcmp(cpu_level(entry), cpu_level(chosen)) < 0)
			chosen = entry;
	}
	if (!chosen)
		error_set(err, ERR_NOT_FOUND, "there is no image %.200s%sfor linux/amd64",
			  wanted ? wanted : "", wanted ? " " : "");
	return chosen;
}

/* Translates the manifest.json of `docker save` into an OCI manifest. */
static json_t *read_saved_manifest(struct image_source *source, const char *name, struct error *err)
{
	json_auto_t *entries = read_file(source, "manifest.json", err);
	if (!entries)
		return NULL;
	const json_t *entry = choose_entry(entries, name, true, err);
	if (!entry)
		return NULL;

	const json_t *paths = json_object_get(entry, "Layers");
	json_auto_t *layers = json_array();
	for (size_t i = 0; i < json_array_size(paths); i++) {
		const char *path = json_string_value(json_array_get(paths, i));
		json_t *layer = describe_file(source->bundle, path, err);
		if (!layer)
			return NULL;
		json_array_append_new(layers, layer);
	}
	json_t *config = describe_file(source->bundle, json_get_text(entry, "Config"), err);
	if (!config)
		return NULL;
	return json_pack("{so sO sb}", "config", config, "layers", layers, "is_saved", true);
}

static json_t *read_layout_manifest(struct image_source *source, const char *name,
				    struct error *err)
{
	json_auto_t *index = read_file(source, "index.json", err);
	if (!index)
		return NULL;
	const json_t *entry = choose_entry(json_object_get(index, "manifests"), name, true, err);
	if (!entry)
		return NULL;
	return read_document(source, NULL, entry, err);
}

static json_t *read_registry_manifest(struct image_source *source, struct error *err)
{
	const struct image_ref *ref = &source->registry.ref;
	if (ref->digest.hex[0]) {
		json_auto_t *pinned = json_pack("{ss+ sI}", "digest", "sha256:", ref->digest.hex,
						"size", (json_int_t)DOCUMENT_MAX);
		return read_document(source, "manifests", pinned, err);
	}
	scoped(buffer) text = { 0 };
	struct byte_sink sink = { put_document, &text };
	if (registry_get(&source->registry, "manifests", ref->tag, &sink, err) < 0)
		return NULL;
	return parse_document(&text, err);
}

/* Returns a manifest, or an index of further documents. */
static json_t *read_first_document(struct image_source *source, const char *name, struct error *err)
{
	if (!source->bundle)
		return read_registry_manifest(source, err);
	if (bundle_find(source->bundle, "index.json"))
		return read_layout_manifest(source, name, err);
	if (bundle_find(source->bundle, "manifest.json"))
		return read_saved_manifest(source, name, err);
	error_set(err, ERR_INVALID,
		  "it is no image, since it has neither index.json nor manifest.json; for a root "
		  "file "
		  "system, build a Dockerfile with FROM scratch and ADD");
	return NULL;
}

json_t *image_source_manifest(struct image_source *source, const char *name, struct error *err)
{
	json_auto_t *document = read_first_document(source, name, err);
	for (int depth = 0; depth < INDEXES_MAX; depth++) {
		const json_t *entries = json_object_get(document, "manifests");
		if (!entries)
			break;
		const json_t *entry = choose_entry(entries, NULL, false, err);
		if (!entry)
			return NULL;
		json_auto_t *index = document;
		document = read_document(source, "manifests", entry, err);
	}
	if (!document)
		return NULL;
	if (!json_is_object(json_object_get(document, "config"))) {
		error_set(err, ERR_INVALID,
			  "its manifest is neither OCI's nor Docker's second version");
		return NULL;
	}
	return json_incref(document);
}

/* `docker save` names its layers only by the digests of their unpacked contents, so a layer can be
 * checked only if it is stored uncompressed. */
static int check_saved_layers(const struct bundle *bundle, const json_t *layers,
			      const json_t *config, struct error *err)
{
	const json_t *expected = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
	for (size_t i = 0; i < json_array_size(layers); i++) {
		const json_t *layer = json_array_get(layers, i);
		const struct bundle_item *item =
			find_file(bundle, json_get_text(layer, "path"), err);
		if (!item || !bundle_holds_plain_tar(bundle, item))
			continue;
		if (!json_equal(json_array_get(expected, i), json_object_get(layer, "digest")))
			return error_set(err, ERR_INVALID, "layer %zu does not match its digest",
					 i + 1);
	}
	return 0;
}

json_t *image_source_config(struct image_source *source, const json_t *manifest, struct error *err)
{
	json_auto_t *config =
		read_document(source, "blobs", json_object_get(manifest, "config"), err);
	if (!config)
		return NULL;
	bool is_saved = source->bundle && json_get_bool(manifest, "is_saved");
	const json_t *layers = json_object_get(manifest, "layers");
	if (is_saved && check_saved_layers(source->bundle, layers, config, err) < 0)
		return NULL;
	return json_incref(config);
}
