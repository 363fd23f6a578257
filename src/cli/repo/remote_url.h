/* Takes the credentials out of a git remote's URL. No I/O. */
#pragma once

/* The caller frees the result. It is NULL if a credential could be anywhere in the URL. */
char *remote_url_without_credentials(const char *url);
