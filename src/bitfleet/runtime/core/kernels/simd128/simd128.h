/* WebAssembly's vectors of 128 bits. */
#ifndef BITFLEET_SIMD128_H
#define BITFLEET_SIMD128_H

#include "kernels/kernels.h"

static inline size_t bf_simd128_prepared_bytes(const bf_block *block) {
    return (size_t)block->out.channels * (size_t)bf_filter_words(block) * sizeof(uint32_t);
}

#ifdef __wasm_simd128__
#define BF_HAS_SIMD128 1
#include <wasm_simd128.h>

bf_stem_fn bf_stem_simd128;
bf_pack_fn bf_pack_simd128;
bf_prepare_fn bf_prepare_simd128;
bf_convolve_fn bf_convolve_simd128;
bf_finish_fn bf_finish_simd128;
#endif

#endif
