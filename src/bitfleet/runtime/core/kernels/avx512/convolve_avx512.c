/* The binary convolution with AVX-512, in four instructions for every 1,024 products.
 *
 * A vector holds the same word of 16 filters, and one word of signs is repeated across the other. Words are
 * taken in pairs. Of two products, 2R + p(weights) - p(signs) are negative, where p is the two bits' parity
 * and R is 0 or 1. So only R is counted for each filter and pixel; see docs/kernels.md. */
#include "kernels/avx512/avx512.h"

#ifdef BF_HAS_AVX2
#include <string.h>

enum { LANES = 16, PIXELS = 4, MOST_VECTORS = 4 };

/* A group's output channels are taken 64 at a time, and an odd 32 last. */
static int tile_vectors(int channels_left) {
    return channels_left >= MOST_VECTORS * LANES ? MOST_VECTORS : 2;
}

enum { MAJORITY_WITH_LAST_INVERTED = 0xD4 }; /* a truth table for `ternarylogic` */

static ptrdiff_t tile_size(int vectors, int words) { return vectors * words + vectors / 2; }

/* A tile is [filter word][vector][lane], with each pair's parity in place of its second word, and then each
 * filter's own part of the sum. Packing two vectors to int16 interleaves them four lanes at a time, so the
 * channels are dealt out likewise. */
void bf_prepare_avx512(const bf_block *block, const uint32_t *weights, void *prepared) {
    int words = bf_filter_words(block), group_channels = block->out.channels / block->groups;
    uint32_t *out = prepared;
    for (int first = 0, count; first < block->out.channels; first += count) {
        count = LANES * tile_vectors(group_channels - first % group_channels);
        for (int c = 0; c < count; c++, weights += words) {
            int place = c / 32 * 32 + c / 4 % 2 * LANES + c % 32 / 8 * 4 + c % 4, parities = 0;
            for (int word = 0; word < words; word++) {
                uint32_t kept = word % 2 ? weights[word] ^ weights[word - 1] : weights[word];
                out[word * count + place] = kept;
                for (; word % 2 && kept; kept &= kept - 1) parities++;
            }
            int16_t own = (int16_t)(words * BF_WORD_BITS - 2 * parities);
            memcpy((uint8_t *)(out + words * count) + (size_t)c * sizeof own, &own, sizeof own);
        }
        out += LANES * tile_size(count / LANES, words);
    }
}

typedef struct window_shape {
    ptrdiff_t run, row_words; /* words along one row of a window, and between rows */
    ptrdiff_t words, channels;
} window_shape;

BF_AVX512_INLINE void convolve_tile(window_shape shape, const __m512i *weights, int vectors,
                                    const uint32_t *const *windows, int pixels, int16_t *sums) {
    __m512i counts[PIXELS][MOST_VECTORS];
    int parities[PIXELS] = {0};
    BF_EACH(pixel, pixels)
        BF_EACH(v, vectors) counts[pixel][v] = _mm512_setzero_si512();
    ptrdiff_t word = 0, row_end = shape.run;
#define NEXT_WORD()                                                                                          \
    if (++word == row_end) word += shape.row_words - shape.run, row_end += shape.row_words
    for (const __m512i *end = weights + shape.words / 2 * 2 * vectors; weights < end;) {
        __m512i filters[2 * MOST_VECTORS];
        BF_EACH(v, 2 * vectors) {
            filters[v] = _mm512_load_si512(weights++);
            BF_PIN(filters[v]);
        }
        const ptrdiff_t first = word;
        NEXT_WORD();
        BF_EACH(pixel, pixels) {
            const uint32_t *at = windows[pixel];
            __m512i signs = _mm512_set1_epi32((int)at[first]);
            __m512i parity = _mm512_xor_si512(signs, _mm512_set1_epi32((int)at[word]));
            BF_EACH(v, vectors) {
                __m512i halves = _mm512_ternarylogic_epi32(_mm512_xor_si512(signs, filters[v]), parity,
                                                           filters[vectors + v], MAJORITY_WITH_LAST_INVERTED);
                /* No count carries into the next. With `add_epi32`, GCC keeps each twice, and they spill. */
                counts[pixel][v] = _mm512_add_epi64(counts[pixel][v], _mm512_popcnt_epi32(halves));
            }
            BF_IN_REGISTER(at); /* or the words are loaded once, and moved slowly into the vectors */
            parities[pixel] += _mm_popcnt_u32(at[first] ^ at[word]);
        }
        NEXT_WORD();
    }
    const int has_odd_word = shape.words % 2;
    const __m512i *own = weights + has_odd_word * vectors;
    BF_EACH(pixel, pixels)
        BF_EACH(pair, vectors / 2) {
            __m512i sum = _mm512_add_epi16(own[pair], _mm512_set1_epi16((short)(2 * parities[pixel])));
            __m512i halves = _mm512_packs_epi32(counts[pixel][2 * pair], counts[pixel][2 * pair + 1]);
            sum = _mm512_sub_epi16(sum, _mm512_slli_epi16(halves, 2));
            if (has_odd_word) {
                __m512i signs = _mm512_set1_epi32((int)windows[pixel][word]), odd[2];
                BF_EACH(v, 2) odd[v] = _mm512_popcnt_epi32(_mm512_xor_si512(signs, weights[2 * pair + v]));
                sum = _mm512_sub_epi16(sum, _mm512_slli_epi16(_mm512_packs_epi32(odd[0], odd[1]), 1));
            }
            _mm512_storeu_si512(sums + pixel * shape.channels + pair * 2 * LANES, sum);
        }
}

/* One tile of channels over a strip, so that its filters stay in the first cache. */
BF_AVX512_INLINE void convolve_channels(const bf_block *block, const __m512i *weights, int vectors,
                                        const uint32_t *row, int pixels, int16_t *sums) {
    ptrdiff_t words = bf_group_words(block), row_words = bf_row_words(block);
    ptrdiff_t step = block->stride * words, row_step = block->stride * row_words;
    ptrdiff_t at = 0, row_end = block->out.width * step;
    const window_shape shape = {block->kernel * words, row_words, bf_filter_words(block),
                                block->out.channels};
    const uint32_t *windows[PIXELS];
#define NEXT_WINDOW(window)                                                                                  \
    do {                                                                                                     \
        if (at == row_end) at = 0, row += row_step;                                                          \
        window = row + at, at += step;                                                                       \
    } while (0)
    for (; pixels >= PIXELS; pixels -= PIXELS, sums += PIXELS * shape.channels) {
        BF_EACH(pixel, PIXELS) NEXT_WINDOW(windows[pixel]);
        convolve_tile(shape, weights, vectors, windows, PIXELS, sums);
    }
    for (; pixels > 0; pixels--, sums += shape.channels) {
        NEXT_WINDOW(windows[0]);
        convolve_tile(shape, weights, vectors, windows, 1, sums);
    }
}

BF_AVX512 void bf_convolve_avx512(const bf_convolution *convolution) {
    const bf_block *block = convolution->block;
    int first_row = convolution->first_row, rows = convolution->rows;
    int16_t *sums = convolution->sums;
    const uint32_t *bits = convolution->bits;
    const __m512i *filters = convolution->prepared;
    int group_channels = block->out.channels / block->groups, pixels = rows * block->out.width;
    bits += first_row * block->stride * bf_row_words(block);
    for (int group = 0; group < block->groups; group++, bits += bf_plane_words(block)) {
        for (int left = group_channels; left > 0;) {
            int vectors = tile_vectors(left);
            if (vectors == MOST_VECTORS)
                convolve_channels(block, filters, MOST_VECTORS, bits, pixels, sums);
            else
                convolve_channels(block, filters, 2, bits, pixels, sums);
            filters += tile_size(vectors, bf_filter_words(block));
            sums += vectors * LANES;
            left -= vectors * LANES;
        }
    }
}

#endif
