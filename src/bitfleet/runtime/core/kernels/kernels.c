/* The one place that knows which kernels exist and which this processor can run. */
#include "kernels/kernels.h"

#include "kernels/avx512/avx512.h"
#include "kernels/avx2/lookup_layout.h"
#include "kernels/int8_kernels.h"
#include "kernels/neon/neon.h"
#include "kernels/scalar/tables.h"
#include "kernels/transposed.h"
#include "kernels/simd128/simd128.h"

#define SCALAR_FLOAT_KERNELS                                                                                 \
    .scale_image = bf_scale_image_scalar, .stem = bf_stem_scalar, .apply_norm = bf_apply_norm_scalar,        \
    .add_moments = bf_add_moments_scalar, .add_sum_moments = bf_add_sum_moments_scalar,                      \
    .pack = bf_pack_scalar, .pool = bf_pool_scalar, .finish = bf_finish_scalar,                              \
    .multiply = bf_multiply_scalar, .transposed = bf_transposed_scalar

static const bf_kernels BIT_COUNTS = {SCALAR_FLOAT_KERNELS, .convolve = bf_convolve_scalar};
static const bf_kernels TABLES = {SCALAR_FLOAT_KERNELS, .prepare = bf_prepare_tables,
                                  .convolve = bf_convolve_tables};

/* The scalar kernels come in four sizes. The planner takes the first that fits. */
#define WITH_TABLES(pixels, leaner)                                                                          \
    {"scalar", pixels, bf_tables_prepared_bytes, bf_tables_scratch_bytes, &TABLES, 1, leaner, NULL}
static const bf_kernel_set NO_TABLES = {"scalar", 1, NULL, NULL, &BIT_COUNTS, 0, NULL, NULL};
static const bf_kernel_set TABLES_OF_8 = WITH_TABLES(8, &NO_TABLES);
static const bf_kernel_set TABLES_OF_16 = WITH_TABLES(16, &TABLES_OF_8);

#ifdef BF_HAS_SIMD128
static const bf_kernels SIMD128 = {
    .scale_image = bf_scale_image_scalar,
    .stem = bf_stem_simd128,
    .apply_norm = bf_apply_norm_scalar,
    .add_moments = bf_add_moments_scalar,
    .add_sum_moments = bf_add_sum_moments_scalar,
    .pack = bf_pack_simd128,
    .prepare = bf_prepare_simd128,
    .convolve = bf_convolve_simd128,
    .pool = bf_pool_scalar,
    .finish = bf_finish_simd128,
    .multiply = bf_multiply_scalar,
    .transposed = bf_transposed_scalar,
};
#define SIMD128_KERNELS &SIMD128
#else
#define SIMD128_KERNELS NULL
#endif

#ifdef BF_HAS_NEON
static const bf_kernels NEON = {
    .scale_image = bf_scale_image_scalar,
    .stem = bf_stem_neon,
    .apply_norm = bf_apply_norm_neon,
    .add_moments = bf_add_moments_neon,
    .add_sum_moments = bf_add_sum_moments_neon,
    .pack = bf_pack_neon,
    .convolve = bf_convolve_neon,
    .pool = bf_pool_neon,
    .finish = bf_finish_neon,
    .multiply = bf_multiply_neon,
    .transposed = bf_transposed_scalar,
};
#define NEON_KERNELS &NEON
#else
#define NEON_KERNELS NULL
#endif

#if defined(BF_ASKS_FOR_NEON) || (defined(BF_HAS_NEON_DOT) && !defined(__ARM_FEATURE_DOTPROD))
#include <sys/auxv.h>
#endif

#ifdef BF_ASKS_FOR_NEON
static int processor_has_neon(void) {
    const unsigned long neon_vfpv4 = 1ul << 12 | 1ul << 16;
    return (getauxval(AT_HWCAP) & neon_vfpv4) == neon_vfpv4;
}
#else
static int processor_has_neon(void) { return 1; }
#endif

#ifdef BF_HAS_AVX2
static const bf_kernels AVX2 = {
    .scale_image = bf_scale_image_avx2,
    .stem = bf_stem_avx2,
    .apply_norm = bf_apply_norm_avx2,
    .add_moments = bf_add_moments_avx2,
    .add_sum_moments = bf_add_sum_moments_avx2,
    .pack = bf_pack_avx2,
    .prepare = bf_prepare_avx2,
    .convolve = bf_convolve_avx2,
    .pool = bf_pool_avx2,
    .finish = bf_finish_avx2,
    .multiply = bf_multiply_avx2,
    .transposed = bf_transposed_avx2,
};
static const bf_kernels AVX512 = {
    .scale_image = bf_scale_image_avx2,
    .stem = bf_stem_avx512,
    .apply_norm = bf_apply_norm_avx512,
    .add_moments = bf_add_moments_avx512,
    .add_sum_moments = bf_add_sum_moments_avx512,
    .pack = bf_pack_avx512,
    .prepare = bf_prepare_avx512,
    .convolve = bf_convolve_avx512,
    .pool = bf_pool_avx512,
    .finish = bf_finish_avx512,
    .multiply = bf_multiply_avx2,
    .transposed = bf_transposed_avx2,
};
#define AVX2_KERNELS &AVX2
#define AVX512_KERNELS &AVX512

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
static void read_cpuid(int leaf, int subleaf, uint32_t registers[4]) {
    __cpuidex((int *)registers, leaf, subleaf);
}
static uint32_t saved_register_kinds(void) { return (uint32_t)_xgetbv(0); }
#else
static void read_cpuid(int leaf, int subleaf, uint32_t registers[4]) {
    __asm__("cpuid"
            : "=a"(registers[0]), "=b"(registers[1]), "=c"(registers[2]), "=d"(registers[3])
            : "a"(leaf), "c"(subleaf));
}
static uint32_t saved_register_kinds(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

static int processor_has_avx2(void) {
    const uint32_t fma_osxsave_avx = 1u << 12 | 1u << 27 | 1u << 28, xmm_ymm = 6, avx2 = 1u << 5;
    uint32_t registers[4];
    read_cpuid(1, 0, registers);
    if ((registers[2] & fma_osxsave_avx) != fma_osxsave_avx) return 0;
    if ((saved_register_kinds() & xmm_ymm) != xmm_ymm) return 0;
    read_cpuid(7, 0, registers);
    return (registers[1] & avx2) != 0;
}

enum { AVX512_VNNI = 1 << 11, AVX512_VPOPCNTDQ = 1 << 14 };

static int processor_has_avx512_with(uint32_t extensions) {
    const uint32_t f_dq_bw_vl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31, masks_zmm = 0xE0;
    uint32_t registers[4];
    if (!processor_has_avx2() || (saved_register_kinds() & masks_zmm) != masks_zmm) return 0;
    read_cpuid(7, 0, registers);
    return (registers[1] & f_dq_bw_vl) == f_dq_bw_vl && (registers[2] & extensions) == extensions;
}

static int processor_has_avx512(void) { return processor_has_avx512_with(AVX512_VNNI | AVX512_VPOPCNTDQ); }

/* Some processors have dot products of bytes, though not all that the binary kernels need of AVX-512. */
static const bf_int8_kernels *best_x86_int8_kernels(void) {
    if (processor_has_avx512_with(AVX512_VNNI)) return &bf_int8_avx512;
#ifdef BF_HAS_AVX_VNNI
    const uint32_t avx_vnni = 1u << 4;
    uint32_t registers[4];
    read_cpuid(7, 1, registers);
    if (registers[0] & avx_vnni) return &bf_int8_avx_vnni;
#endif
    return &bf_int8_avx2;
}
#else
#define AVX2_KERNELS NULL
#define AVX512_KERNELS NULL
static int processor_has_avx2(void) { return 0; }
static int processor_has_avx512(void) { return 0; }
#endif

/* From the slowest to the fastest. */
static const bf_kernel_set SETS[BF_KERNELS_COUNT] = {
    [BF_KERNELS_SCALAR] = WITH_TABLES(BF_MOST_TABLE_PIXELS, &TABLES_OF_16),
    [BF_KERNELS_NEON] = {"neon", 32, NULL, bf_neon_scratch_bytes, NEON_KERNELS, 0, NULL, NULL},
    [BF_KERNELS_AVX2] = {"avx2", 64, bf_lookup_prepared_bytes, bf_lookup_scratch_bytes, AVX2_KERNELS, 0, NULL,
                         bf_transposed_avx2_scratch_bytes},
    [BF_KERNELS_AVX512] = {"avx512", 64, bf_avx512_prepared_bytes, NULL, AVX512_KERNELS, 0, NULL,
                           bf_transposed_avx2_scratch_bytes},
    [BF_KERNELS_SIMD128] = {"simd128", 64, bf_simd128_prepared_bytes, NULL, SIMD128_KERNELS, 0, NULL, NULL},
};

int bf_kernels_available(bf_kernels_id kernels) {
    if (kernels == BF_KERNELS_BEST) return 1;
    if ((unsigned)kernels >= BF_KERNELS_COUNT || !SETS[kernels].kernels) return 0;
    if (kernels == BF_KERNELS_NEON) return processor_has_neon();
    if (kernels == BF_KERNELS_AVX512) return processor_has_avx512();
    return kernels != BF_KERNELS_AVX2 || processor_has_avx2();
}

const bf_kernel_set *bf_find_kernel_set(bf_kernels_id id) {
    if ((unsigned)id >= BF_KERNELS_COUNT) return NULL;
    if (id != BF_KERNELS_BEST) return &SETS[id];
    int best = BF_KERNELS_COUNT - 1;
    while (!bf_kernels_available((bf_kernels_id)best)) best--;
    return &SETS[best];
}

const bf_int8_kernels *bf_find_int8_kernels(bf_kernels_id id) {
    switch (bf_find_kernel_set(id) - SETS) {
#ifdef BF_HAS_AVX2
    case BF_KERNELS_AVX2: return id == BF_KERNELS_BEST ? best_x86_int8_kernels() : &bf_int8_avx2;
    case BF_KERNELS_AVX512: return &bf_int8_avx512;
#elif defined(BF_HAS_NEON_DOT) && defined(__ARM_FEATURE_DOTPROD)
    case BF_KERNELS_NEON: return &bf_int8_neon_dot;
#elif defined(BF_HAS_NEON_DOT)
    case BF_KERNELS_NEON:
        return getauxval(AT_HWCAP) & 1ul << 20 /* asimddp */ ? &bf_int8_neon_dot : &bf_int8_neon;
#elif defined(BF_HAS_NEON)
    case BF_KERNELS_NEON: return &bf_int8_neon;
#elif defined(BF_HAS_SIMD128)
    case BF_KERNELS_SIMD128: return &bf_int8_simd128;
#endif
    default: return &bf_int8_scalar;
    }
}

const char *bf_kernels_name(bf_kernels_id kernels) {
    const bf_kernel_set *set = bf_find_kernel_set(kernels);
    return set ? set->name : NULL;
}
