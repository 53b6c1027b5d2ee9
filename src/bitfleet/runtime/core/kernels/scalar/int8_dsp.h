/* Convolutions with the DSP instructions of a Cortex-M4, M7, M33 or M55, which multiply two pairs at once.
 * A word's bytes widen to two such pairs: its even bytes, and its odd ones. */
#ifndef BITFLEET_INT8_DSP_H
#define BITFLEET_INT8_DSP_H

#include "kernels/int8_kernels.h"
#include "kernels/kernels.h"

#include <string.h>

#if defined(__GNUC__) && defined(__ARM_FEATURE_SIMD32) && defined(__ARM_FEATURE_UNALIGNED) &&                \
    defined(__ARMEL__) && __ARM_ARCH_PROFILE == 'M'
#define BF_HAS_DSP 1

#define DSP(name, instruction)                                                                               \
    BF_ALWAYS_INLINE uint32_t name(uint32_t a, uint32_t b) {                                                 \
        uint32_t result;                                                                                     \
        __asm__(instruction : "=r"(result) : "r"(a), "r"(b));                                                \
        return result;                                                                                       \
    }
#define DSP_SUM(name, instruction)                                                                           \
    BF_ALWAYS_INLINE int32_t name(int32_t total, uint32_t a, uint32_t b) {                                   \
        __asm__ volatile(instruction " %0, %1, %2, %0" : "+r"(total) : "r"(a), "r"(b));                      \
        return total;                                                                                        \
    }
DSP(even_weights, "sxtb16 %0, %1")
DSP(odd_weights, "sxtb16 %0, %1, ror #8")
DSP(even_levels, "uxtab16 %0, %2, %1")
DSP(odd_levels, "uxtab16 %0, %2, %1, ror #8")
DSP_SUM(add_both, "smlad")
DSP_SUM(add_lower, "smlabb")
DSP_SUM(add_upper, "smlatt")

BF_ALWAYS_INLINE uint32_t word_at(const void *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}
BF_ALWAYS_INLINE uint32_t minus_zero(const bf_layer *tensor) { return (uint16_t)-tensor->zero * 0x10001u; }

/* A filter's last word may reach into what follows it in the file. Those bytes meet inputs of zero. */
BF_ALWAYS_INLINE void multiply_pixels(const bf_filters *filters, const uint8_t *windows,
                                      const bf_dense *strip, int32_t *sums, const int pixels) {
    const int depth = bf_filter_depth(filters->layer, filters->in), count = filters->layer->channels;
    const uint32_t centre = minus_zero(filters->in), kept = 0xFFFFFFFFu >> 8 * (-depth & 3);
    bf_aliased_word *const centred = (bf_aliased_word *)strip->widened, *end = centred;
    for (int k = 0; k < depth; k += 4) {
        BF_EACH(p, pixels) {
            uint32_t word = word_at(windows + p * strip->stride + k);
            if (k + 4 > depth) word = (word & kept) | (filters->in->zero * 0x01010101u & ~kept);
            *end++ = even_levels(word, centre);
            *end++ = odd_levels(word, centre);
        }
    }
    const int8_t *filter = filters->weights;
    for (const int32_t *last = sums + count; sums < last; sums++, filter += depth) {
        int32_t totals[BF_SCALAR_PIXELS] = {0};
        const int8_t *weights = filter;
        const bf_aliased_word *x = centred;
        do {
            uint32_t word = word_at(weights), even = even_weights(word, word), odd = odd_weights(word, word);
            BF_EACH(p, pixels) {
                uint32_t first, second;
                __asm__ volatile("ldrd %0, %1, [%2], #8" : "=&r"(first), "=&r"(second), "+r"(x) : : "memory");
                totals[p] = add_both(add_both(totals[p], first, even), second, odd);
            }
            weights += 4;
        } while (x != end);
        BF_EACH(p, pixels) sums[p * count] = totals[p];
    }
}

/* Computes the channels that fill whole words, and returns their number. */
static int depthwise_by_words(const bf_filters *filters, const bf_window_rows *window, int32_t *sums) {
    const bf_layer *layer = filters->layer;
    const int channels = layer->channels, columns = layer->kernel[1];
    const uint32_t centre = minus_zero(filters->in);
    if (layer->dilations[1] > 1) return 0;
    for (int x = 0; x < layer->width; x++, sums += channels) {
        const int start = bf_window_start(layer, 1, x), first = bf_max(0, -start);
        const int reach = (bf_min(columns, filters->in->width - start) - first) * channels;
        for (int c = 0; c + 4 <= channels; c += 4) {
            int32_t totals[4] = {0};
            for (int row = 0; row < layer->kernel[0] && reach > 0; row++) {
                if (window->rows[row] == window->padding) continue;
                const uint8_t *levels = window->rows[row] + (start + first) * channels + c;
                const int8_t *weights = filters->weights + (row * columns + first) * channels + c;
                int at = reach - channels;
                do {
                    uint32_t word = word_at(weights + at), input = word_at(levels + at);
                    uint32_t w = even_weights(word, word), level = even_levels(input, centre);
                    totals[0] = add_lower(totals[0], level, w);
                    totals[2] = add_upper(totals[2], level, w);
                    w = odd_weights(word, word), level = odd_levels(input, centre);
                    totals[1] = add_lower(totals[1], level, w);
                    totals[3] = add_upper(totals[3], level, w);
                } while ((at -= channels) >= 0);
            }
            BF_EACH(lane, 4) sums[c + lane] = totals[lane];
        }
    }
    return channels / 4 * 4;
}
#else
#define depthwise_by_words(filters, window, sums) 0
#endif

#endif
