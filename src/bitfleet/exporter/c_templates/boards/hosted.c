/* A computer with an operating system: frames come from standard input. */
#include "board.h"

#include <stdio.h>
#include <time.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

size_t board_read_frame(uint8_t *image, size_t bytes) {
    fflush(stdout); /* whoever sends frames through a pipe may be waiting for the last answer */
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
#endif
    return fread(image, 1, bytes, stdin);
}

void board_print(const char *text) { fputs(text, stdout); }

uint64_t board_now_ns(void) { return (uint64_t)((double)clock() * (1e9 / CLOCKS_PER_SEC)); }

const char *board_name(void) { return "a computer"; }
