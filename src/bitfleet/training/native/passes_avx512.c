#define FIND_PASSES avx512_passes
#define TARGET __attribute__((target("avx512bw,avx512vl,fma")))
#define IS_SUPPORTED (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
#define VECTOR_LANES 32
#define SATURATING_ADD(a, b) (vector) _mm512_adds_epi16((__m512i)(a), (__m512i)(b))

#include "passes.h"
