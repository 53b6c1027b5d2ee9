/* The operations that int8_vectors.h asks for, each on two NEON registers. avx2/int8_avx2_vectors.h says what
 * they do. */
#include "kernels/neon/neon_vectors.h"

#include <string.h>

#define KERNEL
#define VECTOR BF_ALWAYS_INLINE
enum {
    LANES = 8,
    TILE_PIXELS = BF_NEON_TOTALS / 4,
    PAIRS_ARE_PLANAR = 1,
    BYTE_OFFSET = 128,
    NEEDS_NARROW_QUADS = 0
};
enum { HELD_PAIRS = BF_NEON_TOTALS > 8 ? 6 : 0 };

typedef uint8x8_t levels_zero;
VECTOR levels_zero spread_zero(int zero) { return vdup_n_u8((uint8_t)zero); }
VECTOR int16x8_t centred(const uint8_t *levels, levels_zero zero) {
    return vreinterpretq_s16_u16(vsubl_u8(vld1_u8(levels), zero));
}

typedef struct totals {
    int32x4_t low, high;
} totals;
VECTOR totals no_totals(void) { return (totals){vdupq_n_s32(0), vdupq_n_s32(0)}; }
VECTOR totals load_totals(const void *from) {
    return (totals){vld1q_s32(from), vld1q_s32((const int32_t *)from + 4)};
}
VECTOR void store_totals(int32_t *to, totals x) {
    vst1q_s32(to, x.low);
    vst1q_s32(to + 4, x.high);
}
VECTOR totals plus_totals(totals a, totals b) {
    return (totals){vaddq_s32(a.low, b.low), vaddq_s32(a.high, b.high)};
}
VECTOR totals times_totals(totals a, totals b) {
    return (totals){vmulq_s32(a.low, b.low), vmulq_s32(a.high, b.high)};
}
VECTOR totals centred_totals(const uint8_t *levels, int zero) {
    int16x8_t x = centred(levels, spread_zero(zero));
    return (totals){vmovl_s16(vget_low_s16(x)), vmovl_s16(vget_high_s16(x))};
}

#ifdef __arm__
#define add_upper(sum, a, b) vmlal_s16(sum, vget_high_s16(a), vget_high_s16(b))
#define add_upper_by_lane(sum, a, b, lane) vmlal_lane_s16(sum, vget_high_s16(a), b, lane)
#else
#define add_upper vmlal_high_s16
#define add_upper_by_lane vmlal_high_lane_s16
#endif

typedef struct pairs {
    int16x8_t firsts, seconds;
} pairs;
typedef int16x4_t two;
VECTOR pairs load_pairs(const int16_t *from) { return (pairs){vld1q_s16(from), vld1q_s16(from + LANES)}; }
VECTOR pairs widen_pairs(const int8_t *from) {
    return (pairs){vmovl_s8(vld1_s8(from)), vmovl_s8(vld1_s8(from + LANES))};
}
VECTOR two spread_two(const void *from) { return vld1_s16(from); }
VECTOR pairs centred_pairs(const uint8_t *firsts, const uint8_t *seconds, levels_zero zero) {
    return (pairs){centred(firsts, zero), centred(seconds, zero)};
}
VECTOR pairs centred_firsts(const uint8_t *firsts, levels_zero zero) {
    return centred_pairs(firsts, firsts, zero);
}
VECTOR totals add_products(totals sum, int16x8_t x, int16x8_t w) {
    return (totals){vmlal_s16(sum.low, vget_low_s16(x), vget_low_s16(w)), add_upper(sum.high, x, w)};
}
VECTOR totals add_pairs(totals sum, pairs x, pairs w, int both) {
    sum = add_products(sum, x.firsts, w.firsts);
    return both ? add_products(sum, x.seconds, w.seconds) : sum;
}
VECTOR totals add_spread(totals sum, two x, pairs w) {
    int32x4_t low = vmlal_lane_s16(sum.low, vget_low_s16(w.firsts), x, 0);
    int32x4_t high = add_upper_by_lane(sum.high, w.firsts, x, 0);
    return (totals){vmlal_lane_s16(low, vget_low_s16(w.seconds), x, 1),
                    add_upper_by_lane(high, w.seconds, x, 1)};
}

typedef struct floats {
    float32x4_t low, high;
} floats;
VECTOR floats all(float x) { return (floats){vdupq_n_f32(x), vdupq_n_f32(x)}; }
VECTOR floats load_floats(const float *from) { return (floats){vld1q_f32(from), vld1q_f32(from + 4)}; }
VECTOR floats floats_of(totals x) { return (floats){vcvtq_f32_s32(x.low), vcvtq_f32_s32(x.high)}; }
VECTOR floats plus(floats a, floats b) {
    return (floats){vaddq_f32(a.low, b.low), vaddq_f32(a.high, b.high)};
}
VECTOR floats times(floats a, floats b) {
    return (floats){vmulq_f32(a.low, b.low), vmulq_f32(a.high, b.high)};
}
VECTOR floats at_least(floats x, floats b) {
    return (floats){vmaxq_f32(x.low, b.low), vmaxq_f32(x.high, b.high)};
}
VECTOR floats at_most(floats x, floats b) {
    return (floats){vminq_f32(x.low, b.low), vminq_f32(x.high, b.high)};
}
VECTOR uint8x8_t truncated(floats x) {
    return vmovn_u16(vcombine_u16(vmovn_u32(vcvtq_u32_f32(x.low)), vmovn_u32(vcvtq_u32_f32(x.high))));
}
VECTOR void store_levels(uint8_t *to, const floats x[4], uint8_t low) {
    vst1q_u8(to, vmaxq_u8(vcombine_u8(truncated(x[0]), truncated(x[1])), vdupq_n_u8(low)));
    vst1q_u8(to + 2 * LANES, vmaxq_u8(vcombine_u8(truncated(x[2]), truncated(x[3])), vdupq_n_u8(low)));
}
