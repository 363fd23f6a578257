/* The guest's connections to the outside. */
#pragma once

/* Resets them all, once their other ends have gone with the last gateway. A program that only reads
 * would never find out. */
void connections_reset(void);
