/* A plain loop that compilers vectorise. Each set of kernels includes it, with KERNEL as its attributes. */
#include "kernels/int8_kernels.h"

/* Adds every `stride`-th pixel's x to moments[0][channel], and its square to moments[1][channel]. */
KERNEL static void add_moments(const bf_requantiser *with, bf_strip strip, int stride,
                               float *restrict moments) {
    const ptrdiff_t channels = with->channels;
    const float *restrict scale = with->scale, *restrict offset = with->offset;
    const float *restrict shortcut_scale = with->shortcut_scale;
    const int zero = with->shortcut_zero;
    for (ptrdiff_t first = 0; first < strip.pixels * channels; first += stride * channels) {
        for (ptrdiff_t c = 0; c < channels; c++) {
            float x = (float)strip.sums[first + c] * scale[c] + offset[c];
            if (strip.shortcut) x += (float)(strip.shortcut[first + c] - zero) * shortcut_scale[c];
            moments[c] += x;
            moments[channels + c] += x * x;
        }
    }
}
