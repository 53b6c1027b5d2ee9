/* NEON, on AArch64 and on 32-bit Arm with fused multiply-add (Cortex-A5, A7, A15 and later). */
#ifndef BITFLEET_NEON_H
#define BITFLEET_NEON_H

#include "kernels/kernels.h"

/* The convolution works on this many pixels at a time, whose windows it gathers in its scratch. */
enum { BF_NEON_PIXELS = 8 };

static inline size_t bf_neon_scratch_bytes(const bf_block *block, int rows) {
    (void)rows;
    return (size_t)bf_filter_words(block) * BF_NEON_PIXELS * sizeof(uint32_t);
}

#if defined(_M_ARM64) || (defined(__ARM_NEON) && defined(__ARM_FEATURE_FMA) && !defined(__ARM_BIG_ENDIAN))
#define BF_HAS_NEON 1
#elif defined(__ARMEL__) && defined(__linux__) && defined(__ARM_FP) && (defined(__ARM_NEON) || __GNUC__ >= 8)
/* 32-bit Linux and Android are built for older processors, so the system is asked what this one has. */
#define BF_HAS_NEON 1
#define BF_ASKS_FOR_NEON 1
#endif

/* Dot products of bytes. Linux and Android are asked whether the processor has them. */
#if defined(BF_HAS_NEON) && defined(__aarch64__) && (defined(__ARM_FEATURE_DOTPROD) || defined(__linux__))
#define BF_HAS_NEON_DOT 1
#endif

#ifdef BF_HAS_NEON
bf_stem_fn bf_stem_neon;
bf_apply_norm_fn bf_apply_norm_neon;
bf_add_moments_fn bf_add_moments_neon;
bf_add_sum_moments_fn bf_add_sum_moments_neon;
bf_pack_fn bf_pack_neon;
bf_convolve_fn bf_convolve_neon;
bf_pool_fn bf_pool_neon;
bf_finish_fn bf_finish_neon;
bf_multiply_fn bf_multiply_neon;
#endif

#endif
