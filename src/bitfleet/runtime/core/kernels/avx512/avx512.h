/* AVX-512 with VPOPCNTDQ, enabled one function at a time like AVX2, whose kernels fill the gaps. */
#ifndef BITFLEET_AVX512_H
#define BITFLEET_AVX512_H

#include "kernels/avx2/avx2.h"

/* The convolution keeps the weights at one bit each, in its own order, and a number for each filter. */
static inline size_t bf_avx512_prepared_bytes(const bf_block *block) {
    return (size_t)block->out.channels *
           ((size_t)bf_filter_words(block) * sizeof(uint32_t) + sizeof(int16_t));
}

#ifdef BF_HAS_AVX2
#if defined(__GNUC__) || defined(__clang__)
#define BF_AVX512                                                                                            \
    __attribute__((target("avx2,fma,avx512f,avx512bw,avx512vl,avx512dq,avx512vpopcntdq,popcnt")))
#define BF_AVX512_VNNI __attribute__((target("avx2,fma,avx512f,avx512bw,avx512vl,avx512dq,avx512vnni")))
#else
#define BF_AVX512
#define BF_AVX512_VNNI
#endif

#define BF_AVX512_INLINE BF_AVX512 BF_ALWAYS_INLINE

bf_stem_fn bf_stem_avx512;
bf_apply_norm_fn bf_apply_norm_avx512;
bf_add_moments_fn bf_add_moments_avx512;
bf_add_sum_moments_fn bf_add_sum_moments_avx512;
bf_pack_fn bf_pack_avx512;
bf_prepare_fn bf_prepare_avx512;
bf_convolve_fn bf_convolve_avx512;
bf_pool_fn bf_pool_avx512;
bf_finish_fn bf_finish_avx512;
#endif

#endif
