/* The settings from which each kind of secret is minted. They are sealed in place of a value. */
#pragma once

#include "schema/schema.h"
#include "store/tables/secrets.h"

extern const struct schema oauth2_settings_schema, github_app_settings_schema, aws_settings_schema;

/* No error repeats a setting's value. */
int mint_settings_check(enum secret_kind kind, const json_t *settings, struct error *err);
