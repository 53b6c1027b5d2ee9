/* What the programs need of a machine. The model itself needs none of it. */
#ifndef BITFLEET_BOARD_H
#define BITFLEET_BOARD_H

#include <stddef.h>
#include <stdint.h>

/* Reads the next frame. Returns how many bytes there were, which is 0 when the frames have ended. */
size_t board_read_frame(uint8_t *image, size_t bytes);
void board_print(const char *text);

/* For the profile program alone: a clock that neither stops nor wraps, and a name for the profile. */
uint64_t board_now_ns(void);
const char *board_name(void);

/* printf would bring a heap with it. `base` is 10 or 16. */
static inline void board_print_number(uint32_t number, uint32_t base) {
    char digits[11] = {0}, *first = digits + 10;
    do *--first = "0123456789abcdef"[number % base];
    while (number /= base);
    board_print(first);
}

static inline int board_fail(const char *reason) {
    board_print("error: ");
    board_print(reason);
    board_print("\n");
    return 1;
}

#endif
