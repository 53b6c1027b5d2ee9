/* All three products of a binary convolution's training step have one binary operand. With gradients
 * rounded to int8 they become byte products, of which AVX2 does four for each float one. */

#include <immintrin.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2,fma")))
#define INLINE static inline __attribute__((always_inline)) AVX2

enum {
    MAX_CHANNELS = 512,
    ROWS = 4,        /* a tile is ROWS x COLUMNS */
    COLUMNS = 16,
    STEP_BYTES = 64, /* a step multiplies four bytes of each row by four of each column */
    SAFE_STEPS = 128 /* 128 steps x 2 products x 127 fit an int16 lane */
};

typedef struct {
    __m256i lanes[ROWS][2];
} tile;

INLINE void tile_clear(tile *sums) {
    for (int row = 0; row < ROWS; row++) sums->lanes[row][0] = sums->lanes[row][1] = _mm256_setzero_si256();
}

INLINE void tile_step(tile *sums, const void *const rows[ROWS], size_t offset, const void *columns,
                      int rows_are_bits) {
    const __m256i panel[2] = {_mm256_loadu_si256(columns), _mm256_loadu_si256((const __m256i *)columns + 1)};
#pragma GCC unroll 4
    for (int row = 0; row < ROWS; row++) {
        int32_t bytes;
        memcpy(&bytes, (const char *)rows[row] + offset, sizeof bytes);
        const __m256i repeated = _mm256_set1_epi32(bytes);
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            const __m256i products = rows_are_bits ? _mm256_maddubs_epi16(repeated, panel[half])
                                                   : _mm256_maddubs_epi16(panel[half], repeated);
            __m256i sum = _mm256_add_epi16(sums->lanes[row][half], products);
            __asm__("" : "+x"(sum)); /* or GCC regroups the additions and spills */
            sums->lanes[row][half] = sum;
        }
    }
}

/* base - 2 * sum: turns products with "is negative" bits into products with +-1. */
INLINE __m256i tile_signed(const tile *sums, int row, int half, __m256i base) {
    return _mm256_add_epi32(base, _mm256_madd_epi16(sums->lanes[row][half], _mm256_set1_epi16(-2)));
}

INLINE int smaller(int a, int b) { return a < b ? a : b; }
INLINE float larger(float a, float b) { return a > b ? a : b; }
INLINE int padded_width(const training_block *b) { return b->width + b->kernel - 1; }
INLINE int padded_pixels(const training_block *b) { return (b->height + b->kernel - 1) * padded_width(b); }
INLINE int out_pixels(const training_block *b) { return b->out_height * b->out_width; }

/* Where an output pixel's window starts in the padded input, and where a tap lies in a window. */
INLINE int window_start(const training_block *b, int pixel) {
    return (pixel / b->out_width * padded_width(b) + pixel % b->out_width) * b->stride;
}
INLINE int tap_offset(const training_block *b, int tap) {
    return tap / b->kernel * padded_width(b) + tap % b->kernel;
}

/* Sums are kept in float for one image and in double across images. */
INLINE void add_totals(double *totals, float (*partial)[MAX_CHANNELS], int kinds, int channels) {
    for (int kind = 0; kind < kinds; kind++)
        for (int c = 0; c < channels; c++) totals[kind * channels + c] += partial[kind][c];
}
