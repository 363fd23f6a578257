/* Access tokens of OAuth 2 (RFC 6749), by the grants client_credentials and refresh_token. */
#pragma once

#include "control/egress/mint/minted.h"

/* ERR_BUSY while another node renews the same secret. */
mint_function oauth2_mint;
