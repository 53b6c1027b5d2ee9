/* The int8 kernels in WebAssembly. avx2/int8_avx2_vectors.h says what each operation does. */
#include "kernels/simd128/simd128.h"

#ifdef BF_HAS_SIMD128
#define KERNEL
#define VECTOR BF_ALWAYS_INLINE
#define MULTIPLIES_BYTES 0 /* only relaxed SIMD can, whose results differ between processors */
enum {
    LANES = 4,
    TILE_PIXELS = 4,
    HELD_PAIRS = 6,
    PAIRS_ARE_PLANAR = 0,
    BYTE_OFFSET = 0,
    NEEDS_NARROW_QUADS = 0
};

typedef v128_t totals, pairs, two, levels_zero, floats;

#define no_totals() wasm_i32x4_splat(0)
#define load_totals wasm_v128_load
#define store_totals wasm_v128_store
#define plus_totals wasm_i32x4_add
#define times_totals wasm_i32x4_mul
VECTOR v128_t widened(const uint8_t *levels) {
    return wasm_u32x4_extend_low_u16x8(wasm_u16x8_load8x8(levels));
}
VECTOR totals centred_totals(const uint8_t *levels, int zero) {
    return wasm_i32x4_sub(widened(levels), wasm_i32x4_splat(zero));
}

#define load_pairs wasm_v128_load
#define widen_pairs wasm_i16x8_load8x8
#define spread_two wasm_v128_load32_splat
VECTOR levels_zero spread_zero(int zero) { return wasm_i16x8_splat((int16_t)zero); }
VECTOR pairs centred_pairs(const uint8_t *firsts, const uint8_t *seconds, levels_zero zero) {
    v128_t both =
        wasm_i16x8_shuffle(wasm_u16x8_load8x8(firsts), wasm_u16x8_load8x8(seconds), 0, 8, 1, 9, 2, 10, 3, 11);
    return wasm_i16x8_sub(both, zero);
}
VECTOR pairs centred_firsts(const uint8_t *firsts, levels_zero zero) {
    return wasm_i16x8_sub(widened(firsts), zero);
}
VECTOR totals add_spread(totals sum, two x, pairs w) {
    return wasm_i32x4_add(sum, wasm_i32x4_dot_i16x8(x, w));
}
#define add_pairs(sum, x, w, both) add_spread(sum, x, w)

#define all wasm_f32x4_splat
#define load_floats wasm_v128_load
#define floats_of wasm_f32x4_convert_i32x4
#define plus wasm_f32x4_add
#define times wasm_f32x4_mul
#define at_least wasm_f32x4_pmax
#define at_most wasm_f32x4_pmin

/* Adding 2^23 to a whole number leaves it in the low bits, which on x86 is faster than converting it. */
VECTOR v128_t truncated(floats x) {
    return wasm_i32x4_sub(plus(wasm_f32x4_trunc(wasm_f32x4_pmax(all(0), x)), all(0x1p23f)), all(0x1p23f));
}
VECTOR void store_levels(uint8_t *to, const floats x[4], uint8_t low) {
    v128_t first = wasm_i16x8_narrow_i32x4(truncated(x[0]), truncated(x[1]));
    v128_t second = wasm_i16x8_narrow_i32x4(truncated(x[2]), truncated(x[3]));
    wasm_v128_store(to, wasm_u8x16_max(wasm_u8x16_narrow_i16x8(first, second), wasm_u8x16_splat(low)));
}

#include "kernels/int8_vectors.h"

const bf_int8_kernels bf_int8_simd128 = VECTOR_KERNELS;
#endif
