/* Adds the gateway's root to the key stores of one Java runtime. It blocks. */
#pragma once

/* `home` is the folder that holds bin/java. A store that cannot be changed is reported. */
void java_trust_install(const char *home);
