/* AVX2 is enabled one function at a time, so the same build runs on processors without it. */
#ifndef BITFLEET_AVX2_H
#define BITFLEET_AVX2_H

#include "kernels/kernels.h"

#ifdef BF_HAS_AVX2
#include <immintrin.h>

#if defined(__GNUC__) || defined(__clang__)
#define BF_AVX2 __attribute__((target("avx2,fma")))
/* Fixes the order of a chain of additions, which compilers otherwise regroup until they spill. */
#define BF_PIN(vector) __asm__ volatile("" : "+v"(vector))
#else
#define BF_AVX2
#define BF_PIN(vector) (void)(vector)
#endif

#if __clang_major__ >= 14 || (!defined(__clang__) && __GNUC__ >= 11)
#define BF_HAS_AVX_VNNI 1
#define BF_AVX_VNNI __attribute__((target("avx2,fma,avxvnni")))
#endif

#define BF_AVX2_INLINE BF_AVX2 BF_ALWAYS_INLINE

enum { BF_FLOAT_LANES = 8 };

BF_AVX2_INLINE __m256i bf_load(const void *from) { return _mm256_loadu_si256((const __m256i *)from); }
BF_AVX2_INLINE __m128i bf_load_half(const void *from) { return _mm_loadu_si128((const __m128i *)from); }
BF_AVX2_INLINE void bf_store(void *to, __m256i vector) { _mm256_storeu_si256((__m256i *)to, vector); }
#endif

#endif
