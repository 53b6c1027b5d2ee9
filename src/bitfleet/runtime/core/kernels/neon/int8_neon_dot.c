/* The int8 kernels for NEON with dot products of signed bytes: Cortex-A55, A76 and later. */
#include "kernels/neon/neon.h"

#ifdef BF_HAS_NEON_DOT
#define MULTIPLIES_BYTES 1
#include "kernels/neon/int8_neon_vectors.h"

#ifdef __ARM_FEATURE_DOTPROD
#define ADD_DOTS(sum, w, x, quad) sum = vdotq_lane_s32(sum, w, x, quad)
#else /* The build is for any AArch64, and compilers differ in how one function may ask for more. */
#define ADD_DOTS(sum, w, x, quad)                                                                            \
    __asm__(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.4b[" #quad "]" : "+w"(sum) : "w"(w), "w"(x))
#endif

typedef struct octets {
    int8x16_t first_low, first_high, second_low, second_high;
} octets;
typedef int8x8_t eight;
VECTOR octets load_octets(const int8_t *from) {
    return (octets){vld1q_s8(from), vld1q_s8(from + 16), vld1q_s8(from + 32), vld1q_s8(from + 48)};
}
VECTOR eight spread_eight(const uint8_t *from) {
    return vreinterpret_s8_u8(veor_u8(vld1_u8(from), vdup_n_u8(BYTE_OFFSET)));
}
VECTOR totals add_octets(totals sum, eight x, octets w) {
    ADD_DOTS(sum.low, w.first_low, x, 0);
    ADD_DOTS(sum.high, w.first_high, x, 0);
    ADD_DOTS(sum.low, w.second_low, x, 1);
    ADD_DOTS(sum.high, w.second_high, x, 1);
    return sum;
}

#include "kernels/int8_vectors.h"

const bf_int8_kernels bf_int8_neon_dot = VECTOR_KERNELS;
#endif
