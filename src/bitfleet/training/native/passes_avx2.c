#define FIND_PASSES avx2_passes
#define TARGET __attribute__((target("avx2,fma")))
#define IS_SUPPORTED (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define VECTOR_LANES 16
#define SATURATING_ADD(a, b) (vector) _mm256_adds_epi16((__m256i)(a), (__m256i)(b))

#include "passes.h"
