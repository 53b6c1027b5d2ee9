/* Each of a binary convolution's three products (sums, input gradient, weight gradient) has one
 * binary operand, so none needs a multiplication. Four rows of the other operand have only sixteen
 * signed sums: tabulate them, and a nibble of signs picks one. An addition then does 64 MACs. */

#include <immintrin.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET

enum {
    MAX_CHANNELS = TRAINING_MAX_CHANNELS,
    LANES = 32,  /* int16 values in a row, and rows in a slab */
    NIBBLES = 8, /* tables for one slab */
    SLABS = 3,   /* whose tables stay in the first-level cache together */
    ROW_VECTORS = LANES / VECTOR_LANES
};

typedef int16_t vector __attribute__((vector_size(2 * VECTOR_LANES), may_alias));

typedef struct {
    _Alignas(64) int16_t lanes[LANES];
} lane_row;

/* The signs of a slab's rows, a nibble a byte. Stored times 8, which x86 addressing scales to a row. */
typedef struct {
    uint8_t nibbles[NIBBLES];
} sign_word;

typedef struct {
    lane_row sums[SLABS][NIBBLES][16];
} slab_tables;

static TARGET void tabulate(slab_tables *tables, int slab, const int16_t *rows, size_t stride) {
    for (int nibble = 0; nibble < NIBBLES; nibble++, rows += 4 * stride)
        for (int lane = 0; lane < LANES; lane += VECTOR_LANES) {
            vector pairs[2][4];
            for (int pair = 0; pair < 2; pair++) {
                vector low, high;
                memcpy(&low, rows + 2 * pair * stride + lane, sizeof low);
                memcpy(&high, rows + (2 * pair + 1) * stride + lane, sizeof high);
                pairs[pair][0] = low + high;
                pairs[pair][1] = high - low;
                pairs[pair][2] = low - high;
                pairs[pair][3] = -pairs[pair][0];
            }
#pragma GCC unroll 16
            for (int signs = 0; signs < 16; signs++)
                *(vector *)(tables->sums[slab][nibble][signs].lanes + lane) = pairs[0][signs & 3] + pairs[1][signs >> 2];
        }
}

INLINE void look_up_slabs(const slab_tables *tables, int slabs, const sign_word *const signs[SLABS],
                          const int32_t *places, size_t count, lane_row *totals) {
    const sign_word *const sources[SLABS] = {signs[0], signs[slabs > 1], signs[slabs - 1]};
    for (size_t row = 0; row < count; row++) {
        const size_t place = places ? (size_t)places[row] : row;
        vector *total = (vector *)totals[row].lanes, chains[2][ROW_VECTORS] = {{{0}}};
        for (int part = 0; part < ROW_VECTORS; part++) chains[0][part] = total[part];
#pragma GCC unroll 3
        for (int slab = 0; slab < slabs; slab++) {
#pragma GCC unroll 8
            for (int nibble = 0; nibble < NIBBLES; nibble++) {
                const size_t index = sources[slab][place].nibbles[nibble];
                const uint64_t *base = (const uint64_t *)tables + index;
                __asm__("" : "+r"(base)); /* or GCC keeps 24 table addresses and spills them */
                const vector *entry = (const vector *)((const slab_tables *)base)->sums[slab][nibble];
                for (int part = 0; part < ROW_VECTORS; part++)
                    chains[nibble & 1][part] = SATURATING_ADD(chains[nibble & 1][part], entry[part]);
            }
        }
        for (int part = 0; part < ROW_VECTORS; part++) total[part] = SATURATING_ADD(chains[0][part], chains[1][part]);
    }
}

/* Adds to each of `totals` the tabulated rows under the signs at its place, or at its own index where
 * `places` is NULL. Forward sums never saturate; a gradient that does is merely clipped. */
static __attribute__((noinline)) TARGET void look_up(const slab_tables *tables, int slabs, const sign_word *const signs[SLABS],
                                                   const int32_t *places, size_t count, lane_row *totals) {
    if (slabs == 3) look_up_slabs(tables, 3, signs, places, count, totals);
    else if (slabs == 2) look_up_slabs(tables, 2, signs, places, count, totals);
    else look_up_slabs(tables, 1, signs, places, count, totals);
}

/* Transposes LANES x LANES values, as 8 x 8 blocks two at a time. */
static TARGET void transpose(const int16_t *source, size_t source_stride, int16_t *target, size_t target_stride) {
    for (int row = 0; row < LANES; row += 8)
        for (int column = 0; column < LANES; column += 16) {
            __m256i lines[8], mixed[8];
            for (int line = 0; line < 8; line++)
                lines[line] = _mm256_loadu_si256((const __m256i *)(source + (row + line) * source_stride + column));
#pragma GCC unroll 3
            for (int round = 0; round < 3; round++) {
                for (int line = 0; line < 4; line++) {
                    mixed[2 * line] = _mm256_unpacklo_epi16(lines[line], lines[line + 4]);
                    mixed[2 * line + 1] = _mm256_unpackhi_epi16(lines[line], lines[line + 4]);
                }
                for (int line = 0; line < 8; line++) lines[line] = mixed[line];
            }
            for (int line = 0; line < 8; line++)
                _mm256_storeu2_m128i((__m128i *)(target + (column + 8 + line) * target_stride + row),
                                     (__m128i *)(target + (column + line) * target_stride + row), lines[line]);
        }
}

/* Takes the next `bytes` of a scratch area; with a NULL area it only adds up the size. */
INLINE void *take(char *area, size_t *used, size_t bytes) {
    void *start = area ? area + *used : NULL;
    *used += (bytes + 63) / 64 * 64;
    return start;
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
