/* The int8 kernels in plain C, which read the weights where they lie. int8_dsp.h speeds up a Cortex-M. */
#include "kernels/scalar/int8_dsp.h"

#define KERNEL
#include "kernels/int8_moments.h"

#ifndef BF_HAS_DSP
BF_ALWAYS_INLINE void multiply_pixels(const bf_filters *filters, const uint8_t *windows,
                                      const bf_dense *strip, int32_t *sums, const int pixels) {
    const int depth = bf_filter_depth(filters->layer, filters->in), count = filters->layer->channels;
    const int8_t *weights = filters->weights;
    int16_t *centred = strip->widened;
    for (int k = 0; k < depth; k++)
        BF_EACH(p, pixels)
            centred[k * pixels + p] = (int16_t)(windows[p * strip->stride + k] - filters->in->zero);
    for (int filter = 0; filter < count; filter++, weights += depth) {
        int32_t totals[BF_SCALAR_PIXELS] = {0};
        for (int k = 0; k < depth; k++)
            BF_EACH(p, pixels) totals[p] += centred[k * pixels + p] * weights[k];
        BF_EACH(p, pixels) sums[p * count + filter] = totals[p];
    }
}
#endif

static void dense(const bf_filters *filters, const bf_dense *strip, int32_t *sums) {
    const ptrdiff_t stride = strip->stride, count = filters->layer->channels;
    int p = 0;
    for (; p + BF_SCALAR_PIXELS <= strip->pixels; p += BF_SCALAR_PIXELS)
        multiply_pixels(filters, strip->windows + p * stride, strip, sums + p * count, BF_SCALAR_PIXELS);
    for (; p < strip->pixels; p++)
        multiply_pixels(filters, strip->windows + p * stride, strip, sums + p * count, 1);
}

static void depthwise(const bf_filters *filters, const bf_window_rows *window, int32_t *restrict sums) {
    const bf_layer *layer = filters->layer;
    const int channels = layer->channels, zero = filters->in->zero;
    const int done = depthwise_by_words(filters, window, sums);
    for (int x = 0; x < layer->width && done < channels; x++, sums += channels) {
        for (int c = done; c < channels; c++) sums[c] = 0;
        for (int place = 0; place < layer->kernel[0] * layer->kernel[1]; place++) {
            const uint8_t *restrict levels = bf_window_pixel(layer, filters->in, window, x, place);
            const int8_t *restrict weights = filters->weights + place * channels;
            for (int c = done; levels && c < channels; c++) sums[c] += (levels[c] - zero) * weights[c];
        }
    }
}

BF_ALWAYS_INLINE void requantise_as(const bf_requantiser with, bf_strip strip, uint8_t *restrict levels,
                                    const int has_shortcut, const int is_swish) {
    for (int pixel = 0; pixel < strip.pixels; pixel++)
        for (int c = 0; c < with.channels; c++)
            *levels++ = (uint8_t)(int)bf_requantised(&with, c, *strip.sums++,
                                                     has_shortcut ? strip.shortcut++ : NULL, is_swish);
}

static void requantise(const bf_requantiser *with, bf_strip strip, uint8_t *levels) {
    if (strip.shortcut)
        requantise_as(*with, strip, levels, 1, with->gate_slope != NULL);
    else if (with->gate_slope)
        requantise_as(*with, strip, levels, 0, 1);
    else
        requantise_as(*with, strip, levels, 0, 0);
}

static void add_levels(const uint8_t *restrict levels, int zero, int pixels, int channels,
                       int32_t *restrict sums) {
    for (int c = 0; c < channels; c++) sums[c] = -zero * pixels;
    for (int pixel = 0; pixel < pixels; pixel++)
        for (int c = 0; c < channels; c++) sums[c] += *levels++;
}

static void multiply(const uint8_t *restrict a, int a_zero, const uint8_t *restrict b, int b_zero, int count,
                     int repeats, int32_t *restrict sums) {
    for (int run = 0; run < repeats; run++)
        for (int i = 0; i < count; i++) *sums++ = (*a++ - a_zero) * (b[i] - b_zero);
}

const bf_int8_kernels bf_int8_scalar = {NULL,        dense,      depthwise, requantise,
                                        add_moments, add_levels, multiply};
