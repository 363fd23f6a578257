/* The settings from which each kind of secret is minted. They are sealed in place of a value. */
#pragma once

#include "schema/schema.h"
#include "store/tables/egress/secrets.h"

extern const struct schema oauth2_settings_schema, github_app_settings_schema, aws_settings_schema;

/* Whether a plain value looks like such settings, whose lasting secret no host must be sent. */
bool mint_settings_resemble(const char *value);

/* No error repeats a setting's value. */
int mint_settings_check(enum secret_kind kind, const json_t *settings, struct error *err);
