/* What differs between compilers. Every source file includes this before any code. */
#ifndef BITFLEET_PORTABLE_H
#define BITFLEET_PORTABLE_H

/* Floats are the same on every processor only if a * b + c is never fused behind our back. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#endif

#if defined(__GNUC__) || defined(__clang__)
#define BF_ALWAYS_INLINE static inline __attribute__((always_inline))
#define BF_UNROLL _Pragma("GCC unroll 16")
#define BF_PREFETCH(address) __builtin_prefetch(address)
#define BF_LIKELY(condition) __builtin_expect(condition, 1)
#elif defined(_MSC_VER)
#define BF_ALWAYS_INLINE static __forceinline
#define BF_UNROLL
#define BF_PREFETCH(address) (void)(address)
#define BF_LIKELY(condition) (condition)
#else
#define BF_ALWAYS_INLINE static inline
#define BF_UNROLL
#define BF_PREFETCH(address) (void)(address)
#define BF_LIKELY(condition) (condition)
#endif

#define BF_EACH(index, count) BF_UNROLL for (int index = 0; index < (count); index++)

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define BF_HAS_AVX2 1
#endif

#include <stddef.h>
#include <stdint.h>

static inline int bf_min(int a, int b) { return a < b ? a : b; }
static inline int bf_max(int a, int b) { return a > b ? a : b; }

#endif
