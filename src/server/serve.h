/* `airlock serve` as far as it is root: it opens what the daemon could not, starts the launcher,
 * and gives up root before anything is read from the network. */
#pragma once

/* Takes the arguments after "serve", and returns the exit status. Call it outside any fiber. */
int serve_main(char **argv);
