/* What the library needs of <string.h>. WebAssembly has instructions for the first three. */
#include <stddef.h>

#define memcpy __builtin_memcpy
#define memmove __builtin_memmove
#define memset __builtin_memset

void *memchr(const void *bytes, int wanted, size_t count);
int memcmp(const void *first, const void *second, size_t count);
size_t strlen(const char *text);
int strcmp(const char *first, const char *second);
int strncmp(const char *first, const char *second, size_t most);
