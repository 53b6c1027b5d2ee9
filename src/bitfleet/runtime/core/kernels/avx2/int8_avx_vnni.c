/* The int8 kernels for AVX-VNNI: dot products on 256 bits, in Intel's small cores and those beside them. */
#include "kernels/avx2/avx2.h"

#ifdef BF_HAS_AVX_VNNI
#define KERNEL BF_AVX_VNNI
#include "kernels/avx2/int8_avx2_vectors.h"

enum { TILE_PIXELS = 5, NEEDS_NARROW_QUADS = 0 };

VECTOR totals add_spread(totals sum, two x, pairs w) { return _mm256_dpwssd_avx_epi32(sum, x, w); }
VECTOR totals add_pairs(totals sum, pairs x, pairs w, int both) { return (void)both, add_spread(sum, x, w); }
VECTOR totals add_octets(totals sum, eight x, octets w) {
    sum = _mm256_dpbusd_avx_epi32(_mm256_dpbusd_avx_epi32(sum, x.low, w.low), x.high, w.high);
    BF_PIN(sum);
    return sum;
}

#include "kernels/int8_vectors.h"

const bf_int8_kernels bf_int8_avx_vnni = VECTOR_KERNELS;
#endif
