/* Reads the little of XML that S3 answers in: elements with text, whose names are known. No I/O. */
#pragma once

#include "store/bucket/blobs.h"

#define S3_PAGE_KEYS 1000

/* Adds the text of the first such element, with its references resolved. */
bool s3_xml_text(struct bytes xml, const char *element, struct buffer *text);

/* Reads a reply to ListObjectsV2. Each key must start with `root`, and loses it. */
bool s3_xml_listing(struct bytes xml, const char *root, struct blob_page *page);
