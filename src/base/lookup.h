/* The outcome of looking for something whose absence is no error. */
#pragma once

enum lookup { LOOKUP_FAILED = -1, LOOKUP_ABSENT, LOOKUP_FOUND };
