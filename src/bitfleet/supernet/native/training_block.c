#include <stdint.h>

#include "training_block.h"

#if defined(__GNUC__) && defined(__x86_64__) && !defined(_WIN32)

#include "lookup_avx2.h"

#include "forward_avx2.h"

#include "backward_avx2.h"

int training_max_channels(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? MAX_CHANNELS : 0;
}

#else /* Training runs in torch here; the passes exist only so that the binding links. */

int training_max_channels(void) { return 0; }
void pack_weights(const training_block *block, const float *latent) {}
void sum_input(const training_block *block, int first, int last, double *totals) {}
int convolve(const training_block *block, int first, int last, double *totals) { return -1; }
void activate(const training_block *block, int first, int last, double *totals) {}
void activate_backward(const training_block *block, int first, int last, double *totals) {}
int convolve_backward(const training_block *block, int first, int last, double *totals, float *weights) { return -1; }
void input_backward(const training_block *block, int first, int last, double *totals) {}

#endif
