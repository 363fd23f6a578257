/* `airlock migrate`: makes one machine's installation the first node of a cluster. */
#pragma once

/* Takes the arguments after "migrate", and returns the exit status. Call it outside any fiber. */
int migrate_main(char **argv);
