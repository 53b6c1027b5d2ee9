/* The operations of an int8 body that an instruction set supplies. All sets give the same bits.
 *
 * Vector kernels read up to BF_INT8_SLACK bytes beyond a tensor, and write as far beyond their sums. */
#ifndef BITFLEET_INT8_KERNELS_H
#define BITFLEET_INT8_KERNELS_H

#include "model/int8_layers.h"

#include "bitfleet.h"

enum { BF_INT8_SLACK = 256, BF_MOST_LANES = 16 };
enum { BF_SCALAR_PIXELS = 4 }; /* the scalar kernels read a filter once for so many pixels */
enum { BF_CHANNEL_WRAP = 4 * BF_MOST_LANES }; /* for vector kernels, arrays by channel repeat this far */

/* A layer's weights: [filter][depth] if it is dense, and [depth][filter] if it is depthwise. */
typedef struct bf_filters {
    const bf_layer *layer, *in;
    const int8_t *weights;
    void *prepared;
} bf_filters;

/* sums[pixel][filter], from each pixel's window as one run of bytes. */
typedef struct bf_dense {
    const uint8_t *windows;
    int stride, pixels;
    int16_t *widened; /* scratch, as many as the windows have bytes */
} bf_dense;

/* The input rows under one row of windows. Those outside the input are `padding`. */
typedef struct bf_window_rows {
    const uint8_t *rows[BF_MOST_WINDOW_SIDE], *padding;
} bf_window_rows;

/* x = sum * scale + offset, plus (shortcut - its zero) * its scale. Hard swish may follow, and then bounds.
 */
typedef struct bf_requantiser {
    float *scale, *offset, *shortcut_scale;
    float *gate_slope; /* NULL: no hard swish */
    int channels, shortcut_zero;
    float swish_lift, low, high;
} bf_requantiser;

/* Some pixels' sums, and the same pixels of the shortcut, which may be NULL. */
typedef struct bf_strip {
    const int32_t *sums;
    const uint8_t *shortcut;
    int pixels;
} bf_strip;

typedef struct bf_int8_kernels {
    void (*prepare)(const bf_filters *filters); /* NULL: the weights are read in place */
    void (*dense)(const bf_filters *filters, const bf_dense *dense, int32_t *sums);
    void (*depthwise)(const bf_filters *filters, const bf_window_rows *rows, int32_t *sums); /* one row */
    void (*requantise)(const bf_requantiser *with, bf_strip strip, uint8_t *levels);
    void (*add_moments)(const bf_requantiser *with, bf_strip strip, int stride, float *moments);
    void (*add_levels)(const uint8_t *levels, int zero, int pixels, int channels,
                       int32_t *sums); /* by channel */
    /* `repeats` runs of `a`, each times the same `count` values of `b`. */
    void (*multiply)(const uint8_t *a, int a_zero, const uint8_t *b, int b_zero, int count, int repeats,
                     int32_t *sums);
} bf_int8_kernels;

/* In kernels.c. BF_KERNELS_BEST and BF_KERNELS_NEON get dot products where the processor has them. */
const bf_int8_kernels *bf_find_int8_kernels(bf_kernels_id id);

extern const bf_int8_kernels bf_int8_scalar, bf_int8_avx2, bf_int8_avx_vnni, bf_int8_avx512, bf_int8_neon,
    bf_int8_neon_dot, bf_int8_simd128;

static inline size_t bf_round_up(size_t count, size_t unit) { return (count + unit - 1) / unit * unit; }

/* Enough for any set of vector kernels, so that all need the same memory. */
static inline uint64_t bf_prepared_filter_bytes(const bf_layer *layer, const bf_layer *in) {
    uint64_t filters = bf_round_up(layer->channels, BF_MOST_LANES);
    if (layer->kind == BF_DEPTHWISE) return filters * ((layer->kernel[0] + 1u) / 2) * layer->kernel[1] * 4;
    if (layer->kind != BF_DENSE) return 0;
    return BF_ARENA_ALIGNMENT + filters * (bf_round_up((size_t)bf_filter_depth(layer, in), 8) + 4);
}

/* What place `place` of output x's window sees; NULL outside the input. */
static inline const uint8_t *bf_window_pixel(const bf_layer *layer, const bf_layer *in,
                                             const bf_window_rows *window, int x, int place) {
    const uint8_t *row = window->rows[place / layer->kernel[1]];
    int column = bf_window_start(layer, 1, x) + place % layer->kernel[1] * layer->dilations[1];
    return row == window->padding || column < 0 || column >= in->width ? NULL : row + column * in->channels;
}

/* ---- One value's requantisation, which the vector kernels equal ---- */

/* Not a number gives `low`. */
BF_ALWAYS_INLINE float bf_bounded(float x, float low, float high) {
    x = x > low ? x : low;
    return x < high ? x : high;
}

BF_ALWAYS_INLINE float bf_requantised(const bf_requantiser *with, int c, int32_t sum, const uint8_t *shortcut,
                                      int is_swish) {
    float x = (float)sum * with->scale[c] + with->offset[c];
    if (shortcut) x += (float)(*shortcut - with->shortcut_zero) * with->shortcut_scale[c];
    if (is_swish) x = x * bf_bounded(x * with->gate_slope[c] + 0.5f, 0, 1) + with->swish_lift;
    return bf_bounded(x, with->low, with->high);
}

#endif
