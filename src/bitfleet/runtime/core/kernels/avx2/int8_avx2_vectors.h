/* The operations that int8_vectors.h asks for, on 256 bits. AVX2 and AVX-VNNI differ only in their products.
 */
#include "kernels/avx2/avx2.h"

#include <string.h>

#define VECTOR KERNEL BF_ALWAYS_INLINE
#define MULTIPLIES_BYTES 1 /* 0 spares a set all that has to do with octets */
enum { LANES = 8 };
enum { PAIRS_ARE_PLANAR = 0 }; /* 1: all lanes' first numbers come before their second ones */
enum { BYTE_OFFSET = 0 };      /* what `spread_eight` subtracts from a level */
enum { HELD_PAIRS = 6 };       /* how many vectors of weights a depthwise layer can keep in registers */

typedef __m256i totals; /* 32 bits in each lane */
VECTOR totals no_totals(void) { return _mm256_setzero_si256(); }
VECTOR totals load_totals(const void *from) { return bf_load(from); }
VECTOR void store_totals(int32_t *to, totals x) { bf_store(to, x); }
VECTOR totals plus_totals(totals a, totals b) { return _mm256_add_epi32(a, b); }
VECTOR totals times_totals(totals a, totals b) { return _mm256_mullo_epi32(a, b); }
VECTOR totals centred_totals(const uint8_t *levels, int zero) {
    return _mm256_sub_epi32(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)levels)),
                            _mm256_set1_epi32(zero));
}

VECTOR __m256i spread_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return _mm256_set1_epi32(word);
}
VECTOR __m256i spread_long(const void *from) {
    long long bytes;
    memcpy(&bytes, from, sizeof bytes);
    return _mm256_set1_epi64x(bytes);
}

typedef __m256i pairs, two, levels_zero; /* two 16-bit numbers in each lane; the same two in all */
VECTOR pairs load_pairs(const int16_t *from) { return bf_load(from); }
VECTOR pairs widen_pairs(const int8_t *from) { return _mm256_cvtepi8_epi16(bf_load_half(from)); }
VECTOR two spread_two(const void *from) { return spread_word(from); }
VECTOR levels_zero spread_zero(int zero) { return _mm256_set1_epi16((short)zero); }
VECTOR pairs centred_pairs(const uint8_t *firsts, const uint8_t *seconds, levels_zero zero) {
    const __m256i order =
        _mm256_add_epi32(_mm256_set1_epi32((int)0x80088000u),
                         _mm256_setr_epi32(0, 0x10001, 0x20002, 0x30003, 0x40004, 0x50005, 0x60006, 0x70007));
    __m256i both = _mm256_blend_epi32(spread_long(firsts), spread_long(seconds), 0xCC);
    return _mm256_sub_epi16(_mm256_shuffle_epi8(both, order), zero);
}
/* The second numbers are anything: they meet weights of zero, and `add_pairs` is told so by `both`. */
VECTOR pairs centred_firsts(const uint8_t *firsts, levels_zero zero) {
    return _mm256_sub_epi16(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)firsts)), zero);
}

typedef struct octets {
    __m256i low, high;
} octets, eight; /* eight bytes in each lane; the same eight in all */
VECTOR octets load_octets(const int8_t *from) { return (octets){bf_load(from), bf_load(from + 4 * LANES)}; }
VECTOR eight spread_eight(const uint8_t *from) { return (eight){spread_word(from), spread_word(from + 4)}; }

typedef __m256 floats;
VECTOR floats all(float x) { return _mm256_set1_ps(x); }
VECTOR floats load_floats(const float *from) { return _mm256_loadu_ps(from); }
VECTOR floats floats_of(totals x) { return _mm256_cvtepi32_ps(x); }
VECTOR floats plus(floats a, floats b) { return _mm256_add_ps(a, b); }
VECTOR floats times(floats a, floats b) { return _mm256_mul_ps(a, b); }
/* Both pass on an x that is not a number. */
VECTOR floats at_least(floats x, floats low) { return _mm256_max_ps(low, x); }
VECTOR floats at_most(floats x, floats high) { return _mm256_min_ps(high, x); }
/* Truncates four vectors below 256. What is less than `low`, or not a number, becomes `low`. */
VECTOR void store_levels(uint8_t *to, const floats x[4], uint8_t low) {
    __m256i first = _mm256_packs_epi32(_mm256_cvttps_epi32(x[0]), _mm256_cvttps_epi32(x[1]));
    __m256i second = _mm256_packs_epi32(_mm256_cvttps_epi32(x[2]), _mm256_cvttps_epi32(x[3]));
    __m256i bytes = _mm256_max_epu8(_mm256_packus_epi16(first, second), _mm256_set1_epi8((char)low));
    bf_store(to, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}
