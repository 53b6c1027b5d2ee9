#include <stdint.h>
#include <string.h>

void *memchr(const void *bytes, int wanted, size_t count) {
    for (const uint8_t *at = bytes; count; at++, count--)
        if (*at == (uint8_t)wanted) return (void *)at;
    return NULL;
}

int memcmp(const void *first, const void *second, size_t count) {
    for (const uint8_t *a = first, *b = second; count; a++, b++, count--)
        if (*a != *b) return *a - *b;
    return 0;
}

size_t strlen(const char *text) { return (size_t)((const char *)memchr(text, 0, SIZE_MAX) - text); }

int strncmp(const char *first, const char *second, size_t most) {
    const char *end = memchr(first, 0, most);
    return memcmp(first, second, end ? (size_t)(end - first) + 1 : most);
}

int strcmp(const char *first, const char *second) { return strncmp(first, second, SIZE_MAX); }
