/* The operations that an instruction set supplies.
 *
 * The scalar ones define the results, floats included: the others give the same bits. Channel counts
 * are multiples of 32, except an image's. Only scratch and prepared weights are aligned. */
#ifndef BITFLEET_KERNELS_H
#define BITFLEET_KERNELS_H

#include "model/geometry.h"

#if defined(__GNUC__) || defined(__clang__)
/* These make a compiler finish a value where it stands. It would otherwise regroup sums until they spill. */
#define BF_IN_REGISTER(value) __asm__("" : "+r"(value))
#define BF_IN_REGISTERS(first, second) __asm__ volatile("" : "+r"(first), "+r"(second) : : "memory")
#define BF_ONE_AT_A_TIME _Pragma("GCC unroll 1")
#define BF_NEVER_INLINE static __attribute__((noinline)) /* so that its loop has all the registers */
typedef uint32_t __attribute__((may_alias)) bf_aliased_word;
#else
#define BF_IN_REGISTER(value) (void)0
#define BF_IN_REGISTERS(first, second) (void)0
#define BF_ONE_AT_A_TIME
#define BF_NEVER_INLINE static
typedef uint32_t bf_aliased_word;
#endif

/* A norm, folded: value * scale + shift. */
typedef struct bf_affine {
    const float *scale, *shift;
} bf_affine;

/* out = PReLU(norm(sums) + shortcut), where `out` may be `shortcut` itself. */
typedef struct bf_epilogue {
    const int16_t *sums;
    const float *shortcut; /* channel c takes the shortcut's channel c % shortcut_channels */
    bf_affine norm;
    const float *slopes;
    float *out;
    int pixels, channels, shortcut_channels;
} bf_epilogue;

/* The integer sums of `rows` output rows from `first_row`. */
typedef struct bf_convolution {
    const bf_block *block;
    const uint32_t *weights; /* as the file has them */
    const void *prepared;    /* what `prepare` made of them */
    const uint32_t *bits;    /* the whole packed input */
    int first_row, rows;
    int16_t *sums; /* at a multiple of 4 bytes */
    void *scratch;
} bf_convolution;

/* out = byte * gain + offsets[channel], for `rows` rows of an image; `out` has the stem's row size. */
typedef void bf_scale_image_fn(const bf_stem *stem, const uint8_t *image, int rows, float gain,
                               const float *offsets, float *out);
/* `rows` rows of the float convolution. `weights` are [row][column][in][out]. */
typedef void bf_stem_fn(const bf_stem *stem, const float *weights, const float *padded, int rows, float *out);
typedef void bf_apply_norm_fn(float *values, int pixels, int channels, bf_affine norm);
/* Add each pixel in turn to totals[0][channel], and its square to totals[1][channel]. */
typedef void bf_add_moments_fn(const float *values, int pixels, int channels, float *totals);
typedef void bf_add_sum_moments_fn(const int16_t *sums, int pixels, int channels, float *totals);
/* The signs of norm(values) for `rows` input rows. `bits` is the first one's first pixel, in group 0. */
typedef void bf_pack_fn(const bf_block *block, const float *values, int rows, bf_affine norm, uint32_t *bits);
typedef void bf_prepare_fn(const bf_block *block, const uint32_t *weights, void *prepared);
typedef void bf_convolve_fn(const bf_convolution *convolution);
/* One row of the 2x2 average. The last column of an odd width counts twice. */
typedef void bf_pool_fn(const float *upper, const float *lower, int width, int channels, float *out);
typedef void bf_finish_fn(const bf_epilogue *epilogue);
/* out = matrix [rows][columns] times vector, each row summed in 8 interleaved lanes. */
enum { BF_MULTIPLY_COLUMNS = 8 }; /* `columns` is a multiple of this */
typedef void bf_multiply_fn(const float *matrix, int rows, int columns, const float *vector, float *out);
/* The backward pass of `channels` output channels from `first`, all of one group: see transposed.h. */
typedef struct bf_transposed bf_transposed;
typedef void bf_transposed_fn(const bf_transposed *job, int first, int channels);

typedef struct bf_kernels {
    bf_scale_image_fn *scale_image;
    bf_stem_fn *stem;
    bf_apply_norm_fn *apply_norm;
    bf_add_moments_fn *add_moments;
    bf_add_sum_moments_fn *add_sum_moments;
    bf_pack_fn *pack;
    bf_prepare_fn *prepare; /* NULL: `convolve` needs only the file's weights */
    bf_convolve_fn *convolve;
    bf_pool_fn *pool;
    bf_finish_fn *finish;
    bf_multiply_fn *multiply;
    bf_transposed_fn *transposed;
} bf_kernels;

/* What a set of kernels needs. This part is known on every processor, so that any can plan for it. */
typedef struct bf_kernel_set {
    const char *name;
    int strip_pixels; /* a layer is computed in strips of whole rows, about this large */
    size_t (*prepared_bytes)(const bf_block *block);          /* NULL: none; else a multiple of 64 */
    size_t (*scratch_bytes)(const bf_block *block, int rows); /* NULL: none */
    const bf_kernels *kernels;                                /* NULL: not in this build */
    int uses_tables;                    /* then a strip is at most `strip_pixels`, unless one row is more */
    const struct bf_kernel_set *leaner; /* NULL, or a slower set that needs less RAM */
    size_t (*transposed_bytes)(const bf_block *block); /* of scratch; NULL: none */
} bf_kernel_set;

const bf_kernel_set *bf_find_kernel_set(bf_kernels_id id);

static inline int bf_is_avx512(const bf_kernel_set *set) {
    return set == bf_find_kernel_set(BF_KERNELS_AVX512);
}
/* AVX-512 processors run the AVX2 code where they have none of their own. */
static inline int bf_runs_avx2(const bf_kernel_set *set) {
    return set == bf_find_kernel_set(BF_KERNELS_AVX2) || bf_is_avx512(set);
}

/* `convolve` may read this far beyond the packed signs. */
#define BF_BITS_SLACK_BYTES 32

/* The word that holds `channel` of a pixel, from that pixel's first word in group 0. */
static inline size_t bf_word_offset(const bf_block *block, int channel) {
    int word = channel / BF_WORD_BITS, words = bf_group_words(block);
    return (size_t)(word / words) * bf_plane_words(block) + (size_t)(word % words);
}

bf_scale_image_fn bf_scale_image_scalar, bf_scale_image_avx2;
bf_stem_fn bf_stem_scalar, bf_stem_avx2;
bf_apply_norm_fn bf_apply_norm_scalar, bf_apply_norm_avx2;
bf_add_moments_fn bf_add_moments_scalar, bf_add_moments_avx2;
bf_add_sum_moments_fn bf_add_sum_moments_scalar, bf_add_sum_moments_avx2;
bf_pack_fn bf_pack_scalar, bf_pack_avx2;
bf_prepare_fn bf_prepare_avx2;
bf_convolve_fn bf_convolve_scalar, bf_convolve_avx2;
bf_pool_fn bf_pool_scalar, bf_pool_avx2;
bf_finish_fn bf_finish_scalar, bf_finish_avx2;
bf_multiply_fn bf_multiply_scalar, bf_multiply_avx2;

#endif
