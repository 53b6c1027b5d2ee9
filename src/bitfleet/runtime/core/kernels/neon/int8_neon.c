/* The int8 kernels for NEON without dot products: Cortex-A53, A72, and all 32-bit Arm. */
#include "kernels/neon/neon.h"

#ifdef BF_HAS_NEON
#define MULTIPLIES_BYTES 0
#include "kernels/neon/int8_neon_vectors.h"

#include "kernels/int8_vectors.h"

const bf_int8_kernels bf_int8_neon = VECTOR_KERNELS;
#endif
