schema_sources = files('check.c', 'json_schema.c', 'read.c')
