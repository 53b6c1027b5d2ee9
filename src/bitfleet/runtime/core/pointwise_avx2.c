/* What happens to each value between convolutions, with AVX2.
 *
 * Each kernel walks down the pixels of 32 channels, with those channels' constants in registers. */
#include "avx2.h"

#ifdef BF_HAS_AVX2

#define EACH_VECTOR(v)                                                                                       \
    BF_UNROLL                                                                                                \
    for (int v = 0; v < BF_WORD_VECTORS; v++)

BF_AVX2_INLINE __m256 load_floats(const float *word, int v) {
    return _mm256_loadu_ps(word + v * BF_FLOAT_LANES);
}

BF_AVX2_INLINE __m256 load_sums(const int16_t *word, int v) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(bf_load_half(word + v * BF_FLOAT_LANES)));
}

BF_AVX2_INLINE void store_floats(float *word, int v, __m256 values) {
    _mm256_storeu_ps(word + v * BF_FLOAT_LANES, values);
}

BF_AVX2 void bf_apply_norm_avx2(float *values, int pixels, int channels, bf_affine norm) {
    for (int c = 0; c < channels; c += BF_WORD_BITS) {
        __m256 scale[BF_WORD_VECTORS], shift[BF_WORD_VECTORS];
        EACH_VECTOR(v) scale[v] = load_floats(norm.scale + c, v), shift[v] = load_floats(norm.shift + c, v);
        for (ptrdiff_t at = c; at < (ptrdiff_t)pixels * channels; at += channels) {
            EACH_VECTOR(v) {
                __m256 scaled = _mm256_mul_ps(load_floats(values + at, v), scale[v]);
                store_floats(values + at, v, _mm256_add_ps(scaled, shift[v]));
            }
        }
    }
}

BF_AVX2_INLINE void add_moments(const void *values, int are_sums, int pixels, int channels, float *totals) {
    for (int c = 0; c < channels; c += BF_WORD_BITS) {
        float *first = totals + c, *second = totals + channels + c;
        __m256 sum[BF_WORD_VECTORS], square[BF_WORD_VECTORS];
        EACH_VECTOR(v) sum[v] = load_floats(first, v), square[v] = load_floats(second, v);
        for (ptrdiff_t at = c; at < (ptrdiff_t)pixels * channels; at += channels) {
            EACH_VECTOR(v) {
                __m256 value = are_sums ? load_sums((const int16_t *)values + at, v)
                                        : load_floats((const float *)values + at, v);
                sum[v] = _mm256_add_ps(sum[v], value);
                square[v] = _mm256_add_ps(square[v], _mm256_mul_ps(value, value));
            }
        }
        EACH_VECTOR(v) store_floats(first, v, sum[v]), store_floats(second, v, square[v]);
    }
}

BF_AVX2 void bf_add_moments_avx2(const float *values, int pixels, int channels, float *totals) {
    add_moments(values, 0, pixels, channels, totals);
}

BF_AVX2 void bf_add_sum_moments_avx2(const int16_t *sums, int pixels, int channels, float *totals) {
    add_moments(sums, 1, pixels, channels, totals);
}

BF_AVX2_INLINE uint32_t pack_word(const float *values, const __m256 *scale, const __m256 *threshold) {
    __m256i below[BF_WORD_VECTORS];
    EACH_VECTOR(v) {
        __m256 scaled = _mm256_mul_ps(load_floats(values, v), scale[v]);
        below[v] = _mm256_castps_si256(_mm256_cmp_ps(scaled, threshold[v], _CMP_LT_OQ));
    }
    __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(below[0], below[1]), _mm256_packs_epi32(below[2], below[3]));
    /* Packing works within halves of a register; this puts the channels back in order. */
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    return (uint32_t)_mm256_movemask_epi8(bytes);
}

BF_AVX2 void bf_pack_avx2(const bf_block *block, const float *values, int rows, bf_affine norm,
                          uint32_t *bits) {
    ptrdiff_t channels = block->in.channels, width = block->in.width;
    ptrdiff_t words = bf_group_words(block), row_words = bf_row_words(block);
    for (int c = 0; c < channels; c += BF_WORD_BITS) {
        __m256 scale[BF_WORD_VECTORS], threshold[BF_WORD_VECTORS];
        EACH_VECTOR(v) {
            scale[v] = load_floats(norm.scale + c, v);
            threshold[v] = _mm256_sub_ps(_mm256_setzero_ps(), load_floats(norm.shift + c, v));
        }
        uint32_t *out = bits + bf_word_offset(block, c);
        ptrdiff_t at = c;
        for (ptrdiff_t row = 0; row < rows; row++)
            for (ptrdiff_t column = 0; column < width; column++, at += channels)
                out[row * row_words + column * words] = pack_word(values + at, scale, threshold);
    }
}

BF_AVX2 void bf_pool_avx2(const float *upper, const float *lower, int width, int channels, float *out) {
    for (int column = 0; column < width; column += 2) {
        ptrdiff_t left = column * channels, right = bf_min(column + 1, width - 1) * channels;
        for (ptrdiff_t c = 0; c < channels; c += BF_WORD_BITS, out += BF_WORD_BITS) {
            EACH_VECTOR(v) {
                __m256 top =
                    _mm256_add_ps(load_floats(upper + left + c, v), load_floats(upper + right + c, v));
                __m256 bottom =
                    _mm256_add_ps(load_floats(lower + left + c, v), load_floats(lower + right + c, v));
                store_floats(out, v, _mm256_mul_ps(_mm256_add_ps(top, bottom), _mm256_set1_ps(0.25f)));
            }
        }
    }
}

BF_AVX2 void bf_finish_avx2(const bf_epilogue *epilogue) {
    const bf_epilogue job = *epilogue;
    for (int c = 0; c < job.channels; c += BF_WORD_BITS) {
        __m256 scale[BF_WORD_VECTORS], shift[BF_WORD_VECTORS], slope[BF_WORD_VECTORS];
        EACH_VECTOR(v) {
            scale[v] = load_floats(job.norm.scale + c, v);
            shift[v] = load_floats(job.norm.shift + c, v);
            slope[v] = load_floats(job.slopes + c, v);
        }
        ptrdiff_t at = c, shortcut_at = c % job.shortcut_channels;
        for (int pixel = 0; pixel < job.pixels; pixel++) {
            EACH_VECTOR(v) {
                __m256 value = _mm256_add_ps(_mm256_mul_ps(load_sums(job.sums + at, v), scale[v]), shift[v]);
                value = _mm256_add_ps(value, load_floats(job.shortcut + shortcut_at, v));
                store_floats(job.out + at, v, _mm256_blendv_ps(value, _mm256_mul_ps(value, slope[v]), value));
            }
            at += job.channels;
            shortcut_at += job.shortcut_channels;
        }
    }
}

#endif
