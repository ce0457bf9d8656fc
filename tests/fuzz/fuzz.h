#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A property that must hold for every input. */
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* The input as a C string, for the caller to free. */
static inline char *fuzz_text(const uint8_t *data, size_t size)
{
    char *text = size ? strndup((const char *)data, size) : strdup("");
    REQUIRE(text);
    return text;
}
