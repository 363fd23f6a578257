/* cmocka, with the headers that it wants first, and assertions on calls that can fail. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

/* A string literal's bytes, NULs included. */
#define LITERAL(text) { (const uint8_t *)(text), sizeof(text) - 1 }

/* These need a `struct error err` in scope. */
#define assert_done(call) ((call) < 0 ? fail_msg_of(#call, err.text) : (void)0)
#define assert_fails(call, its_kind, words) expect_failure(call, &err, its_kind, words, #call)
void fail_msg_of(const char *call, const char *text);
void expect_failure(int result, const struct error *err, enum error_kind kind, const char *words,
		    const char *call);
