/* Installation tokens of a GitHub App, narrowed to some repositories. */
#pragma once

#include "control/egress/mint/minted.h"

#define GITHUB_API_URL "https://api.github.com"

bool github_app_key_is_valid(const char *pem);
mint_function github_app_mint;
