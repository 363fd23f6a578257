/* The guest's connections to the outside. */
#pragma once

/* Their other ends went with the last gateway. A program that only reads would never find out. */
void connections_reset(void);
