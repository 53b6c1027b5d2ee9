/* The int8 kernels for AVX-512 VNNI. avx2/int8_avx2_vectors.h says what each operation does. */
#include "kernels/avx512/avx512.h"

#ifdef BF_HAS_AVX2
#include <string.h>

#define KERNEL BF_AVX512_VNNI
#define VECTOR KERNEL BF_ALWAYS_INLINE
#define MULTIPLIES_BYTES 1
enum { LANES = 16, TILE_PIXELS = 8, PAIRS_ARE_PLANAR = 0, BYTE_OFFSET = 0, NEEDS_NARROW_QUADS = 0 };
enum { HELD_PAIRS = 15 };

typedef __m512i totals, pairs, two, levels_zero;
VECTOR __m512i widened_levels(const uint8_t *from) { return _mm512_cvtepu8_epi32(bf_load_half(from)); }
VECTOR __m512i spread_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return _mm512_set1_epi32(word);
}

VECTOR totals no_totals(void) { return _mm512_setzero_si512(); }
VECTOR totals load_totals(const void *from) { return _mm512_loadu_si512(from); }
VECTOR void store_totals(int32_t *to, totals x) { _mm512_storeu_si512(to, x); }
VECTOR totals plus_totals(totals a, totals b) { return _mm512_add_epi32(a, b); }
VECTOR totals times_totals(totals a, totals b) { return _mm512_mullo_epi32(a, b); }
VECTOR totals centred_totals(const uint8_t *levels, int zero) {
    return _mm512_sub_epi32(widened_levels(levels), _mm512_set1_epi32(zero));
}

VECTOR pairs load_pairs(const int16_t *from) { return _mm512_loadu_si512(from); }
VECTOR pairs widen_pairs(const int8_t *from) { return _mm512_cvtepi8_epi16(bf_load(from)); }
VECTOR two spread_two(const void *from) { return spread_word(from); }
VECTOR levels_zero spread_zero(int zero) { return _mm512_set1_epi16((short)zero); }
VECTOR pairs centred_pairs(const uint8_t *firsts, const uint8_t *seconds, levels_zero zero) {
    const __m512i lanes = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    const __m512i twice = _mm512_or_si512(lanes, _mm512_slli_epi32(lanes, 16));
    const __m512i order = _mm512_or_si512(twice, _mm512_set1_epi32((int)0x80008000u));
    __m512i both = _mm512_shuffle_epi8(_mm512_broadcast_i32x4(bf_load_half(firsts)), order);
    both = _mm512_mask_shuffle_epi8(both, 0x4444444444444444u, _mm512_broadcast_i32x4(bf_load_half(seconds)),
                                    order);
    return _mm512_sub_epi16(both, zero);
}
VECTOR pairs centred_firsts(const uint8_t *firsts, levels_zero zero) {
    return _mm512_sub_epi16(widened_levels(firsts), zero);
}
VECTOR totals add_spread(totals sum, two x, pairs w) { return _mm512_dpwssd_epi32(sum, x, w); }
VECTOR totals add_pairs(totals sum, pairs x, pairs w, int both) { return (void)both, add_spread(sum, x, w); }

typedef struct octets {
    __m512i low, high;
} octets, eight;
VECTOR octets load_octets(const int8_t *from) {
    return (octets){load_totals(from), load_totals(from + 4 * LANES)};
}
VECTOR eight spread_eight(const uint8_t *from) { return (eight){spread_word(from), spread_word(from + 4)}; }
VECTOR totals add_octets(totals sum, eight x, octets w) {
    sum = _mm512_dpbusd_epi32(_mm512_dpbusd_epi32(sum, x.low, w.low), x.high, w.high);
    BF_PIN(sum); /* or GCC copies each total to another register and back */
    return sum;
}

typedef __m512 floats;
VECTOR floats all(float x) { return _mm512_set1_ps(x); }
VECTOR floats load_floats(const float *from) { return _mm512_loadu_ps(from); }
VECTOR floats floats_of(totals x) { return _mm512_cvtepi32_ps(x); }
VECTOR floats plus(floats a, floats b) { return _mm512_add_ps(a, b); }
VECTOR floats times(floats a, floats b) { return _mm512_mul_ps(a, b); }
VECTOR floats at_least(floats x, floats low) { return _mm512_max_ps(low, x); }
VECTOR floats at_most(floats x, floats high) { return _mm512_min_ps(high, x); }
VECTOR void store_levels(uint8_t *to, const floats x[4], uint8_t low) {
    const __m512i order = _mm512_set_epi32(15, 11, 7, 3, 14, 10, 6, 2, 13, 9, 5, 1, 12, 8, 4, 0);
    __m512i first = _mm512_packs_epi32(_mm512_cvttps_epi32(x[0]), _mm512_cvttps_epi32(x[1]));
    __m512i second = _mm512_packs_epi32(_mm512_cvttps_epi32(x[2]), _mm512_cvttps_epi32(x[3]));
    __m512i bytes = _mm512_max_epu8(_mm512_packus_epi16(first, second), _mm512_set1_epi8((char)low));
    _mm512_storeu_si512(to, _mm512_permutexvar_epi32(order, bytes));
}

#include "kernels/int8_vectors.h"

const bf_int8_kernels bf_int8_avx512 = VECTOR_KERNELS;
#endif
