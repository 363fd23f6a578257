/* Empties a folder, however deep a guest has made it. It fails with -1 and errno. */
#pragma once

int folder_erase(int top);
