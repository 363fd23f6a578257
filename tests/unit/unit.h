/* cmocka, with the headers that it wants first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* A string literal's bytes, NULs included. */
#define LITERAL(text) { (const uint8_t *)(text), sizeof(text) - 1 }
