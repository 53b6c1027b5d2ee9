/* The int8 kernels for AVX2, whose products of bytes add up in 16 bits. */
#include "kernels/avx2/avx2.h"

#ifdef BF_HAS_AVX2
#define KERNEL BF_AVX2
#include "kernels/avx2/int8_avx2_vectors.h"

enum { TILE_PIXELS = 6, NEEDS_NARROW_QUADS = 1 };

VECTOR totals add_spread(totals sum, two x, pairs w) {
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(x, w));
    BF_PIN(sum);
    return sum;
}
VECTOR totals add_pairs(totals sum, pairs x, pairs w, int both) { return (void)both, add_spread(sum, x, w); }
VECTOR totals add_octets(totals sum, eight x, octets w) {
    __m256i quads =
        _mm256_add_epi16(_mm256_maddubs_epi16(x.low, w.low), _mm256_maddubs_epi16(x.high, w.high));
    return add_spread(sum, quads, _mm256_set1_epi16(1));
}

#include "kernels/int8_vectors.h"

const bf_int8_kernels bf_int8_avx2 = VECTOR_KERNELS;
#endif
