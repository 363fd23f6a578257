/* Makes the guest's programs trust the certificates that its gateway shows. */
#pragma once

/* A failure, such as a full disk, costs HTTPS but must not cost the sandbox. NULL is fine. */
void trust_install(const char *root_certificate);

void trust_set_environment(void); /* for the programs that do not use the system's bundle */
