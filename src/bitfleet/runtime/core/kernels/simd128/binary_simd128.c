/* The binary body in WebAssembly. The compiler makes good vectors of the scalar kernels that are not here. */
#include "kernels/simd128/simd128.h"

#ifdef BF_HAS_SIMD128
#include "kernels/scalar/fused.h"

enum { LANES = 4, FILTERS = BF_WORD_BITS, VECTORS = FILTERS / LANES };
enum { STEPS_IN_A_BYTE = 31 }; /* each adds up to 8 */

/* ---- The convolution: a vector holds the same word of four filters ---- */

/* Writes [tile of filters][filter word][filter]. */
void bf_prepare_simd128(const bf_block *block, const uint32_t *weights, void *prepared) {
    uint32_t *out = prepared;
    int words = bf_filter_words(block);
    for (int first = 0; first < block->out.channels; first += FILTERS)
        for (int word = 0; word < words; word++)
            for (int c = first; c < first + FILTERS; c++) *out++ = weights[c * words + word];
}

static void convolve_window(const bf_block *block, const v128_t *weights, const uint32_t *window,
                            int16_t *sums) {
    int run = block->kernel * bf_group_words(block), run_left = run, gap = bf_row_words(block) - run;
    v128_t totals[VECTORS / 2];
    BF_EACH(v, VECTORS / 2) totals[v] = wasm_i16x8_splat((int16_t)(bf_filter_words(block) * BF_WORD_BITS));
    for (int left = bf_filter_words(block); left > 0; left -= STEPS_IN_A_BYTE) {
        v128_t differing[VECTORS] = {0};
        for (int step = bf_min(left, STEPS_IN_A_BYTE); step > 0; step--, weights += VECTORS) {
            v128_t signs = wasm_v128_load32_splat(window++);
            BF_EACH(v, VECTORS)
                differing[v] = wasm_i8x16_add(differing[v], wasm_i8x16_popcnt(signs ^ weights[v]));
            if (--run_left == 0) run_left = run, window += gap;
        }
        BF_EACH(v, VECTORS)
            differing[v] =
                wasm_i32x4_dot_i16x8(wasm_u16x8_extadd_pairwise_u8x16(differing[v]), wasm_i16x8_splat(2));
        BF_EACH(v, VECTORS / 2)
            totals[v] =
                wasm_i16x8_sub(totals[v], wasm_i16x8_narrow_i32x4(differing[2 * v], differing[2 * v + 1]));
    }
    BF_EACH(v, VECTORS / 2) wasm_v128_store(sums + 2 * LANES * v, totals[v]);
}

void bf_convolve_simd128(const bf_convolution *convolution) {
    const bf_block shape = *convolution->block;
    const v128_t *weights = convolution->prepared;
    for (int c = 0; c < shape.out.channels; c += FILTERS, weights += VECTORS * bf_filter_words(&shape)) {
        int group = c / (shape.out.channels / shape.groups), words = bf_group_words(&shape);
        const uint32_t *plane = convolution->bits + (size_t)group * bf_plane_words(&shape);
        int16_t *sums = convolution->sums + c;
        for (int row = convolution->first_row; row < convolution->first_row + convolution->rows; row++)
            for (int column = 0; column < shape.out.width; column++, sums += shape.out.channels)
                convolve_window(&shape, weights,
                                plane + shape.stride * (row * bf_row_words(&shape) + column * words), sums);
    }
}

void bf_pack_simd128(const bf_block *block, const float *values, int rows, bf_affine norm, uint32_t *bits) {
    ptrdiff_t channels = block->in.channels, width = block->in.width;
    ptrdiff_t words = bf_group_words(block), row_words = bf_row_words(block);
    for (int c = 0; c < channels; c += BF_WORD_BITS) {
        uint32_t *out = bits + bf_word_offset(block, c);
        for (ptrdiff_t row = 0, at = c; row < rows; row++) {
            for (ptrdiff_t column = 0; column < width; column++, at += channels) {
                v128_t below[VECTORS];
                BF_EACH(v, VECTORS) {
                    v128_t scale = wasm_v128_load(norm.scale + c + LANES * v);
                    v128_t limit = wasm_f32x4_neg(wasm_v128_load(norm.shift + c + LANES * v));
                    below[v] =
                        wasm_f32x4_lt(wasm_f32x4_mul(wasm_v128_load(values + at + LANES * v), scale), limit);
                }
                BF_EACH(v, VECTORS / 2) below[v] = wasm_i16x8_narrow_i32x4(below[2 * v], below[2 * v + 1]);
                out[row * row_words + column * words] =
                    wasm_i8x16_bitmask(wasm_i8x16_narrow_i16x8(below[0], below[1])) |
                    wasm_i8x16_bitmask(wasm_i8x16_narrow_i16x8(below[2], below[3])) << 16;
            }
        }
    }
}

void bf_finish_simd128(const bf_epilogue *epilogue) {
    const bf_epilogue job = *epilogue;
    for (int c = 0; c < job.channels; c += LANES) {
        v128_t scale = wasm_v128_load(job.norm.scale + c), shift = wasm_v128_load(job.norm.shift + c);
        v128_t slope = wasm_v128_load(job.slopes + c);
        const float *shortcut = job.shortcut + c % job.shortcut_channels;
        for (int at = c; at < job.pixels * job.channels;
             at += job.channels, shortcut += job.shortcut_channels) {
            v128_t sums = wasm_f32x4_convert_i32x4(wasm_i32x4_load16x4(job.sums + at));
            v128_t value =
                wasm_f32x4_add(wasm_f32x4_add(wasm_f32x4_mul(sums, scale), shift), wasm_v128_load(shortcut));
            v128_t is_negative = wasm_f32x4_lt(value, wasm_f32x4_splat(0));
            wasm_v128_store(job.out + at,
                            wasm_v128_bitselect(wasm_f32x4_mul(value, slope), value, is_negative));
        }
    }
}

/* ---- The stem: WebAssembly has no fused multiply-add ---- */

enum { PAIRS = 8, STEM_CHANNELS = 2 * PAIRS, SPARE_BITS = 29 /* of a double, beyond a float's */ };

/* In double a product is exact, and rounding the sum once more to float gives the fused result unless the sum
 * lies halfway between two floats. Returns 0 if one did, which is rare. */
static int fuse_in_double(const bf_stem *stem, const float *weights, const float *window, float *out) {
    v128_t totals[PAIRS] = {0}, halfway = {0};
    v128_t half = wasm_i64x2_splat(INT64_C(1) << (SPARE_BITS - 1)),
           kept = wasm_i64x2_splat(-(INT64_C(1) << SPARE_BITS));
    for (int row = 0; row < stem->kernel; row++, window += bf_stem_row_size(stem)) {
        for (int at = 0; at < stem->kernel * stem->in.channels; at++, weights += stem->out.channels) {
            v128_t value = wasm_f64x2_splat(window[at]);
            BF_EACH(p, PAIRS) {
                v128_t weight = wasm_f64x2_promote_low_f32x4(wasm_v128_load64_zero(weights + 2 * p));
                v128_t lifted =
                    wasm_i64x2_add(wasm_f64x2_add(wasm_f64x2_mul(value, weight), totals[p]), half);
                totals[p] = lifted & kept;
                halfway |= wasm_i64x2_eq(totals[p], lifted);
            }
        }
    }
    BF_EACH(p, PAIRS) wasm_v128_store64_lane(out + 2 * p, wasm_f32x4_demote_f64x2_zero(totals[p]), 0);
    return !wasm_v128_any_true(halfway);
}

static void fuse_exactly(const bf_stem *stem, const float *weights, const float *window, float *out) {
    for (int c = 0; c < STEM_CHANNELS; c++) out[c] = 0;
    for (int row = 0; row < stem->kernel; row++, window += bf_stem_row_size(stem))
        for (int at = 0; at < stem->kernel * stem->in.channels; at++, weights += stem->out.channels)
            for (int c = 0; c < STEM_CHANNELS; c++) out[c] = bf_fused(window[at], weights[c], out[c]);
}

void bf_stem_simd128(const bf_stem *stem, const float *weights, const float *padded, int rows, float *out) {
    const bf_stem shape = *stem;
    for (int row = 0; row < rows; row++, padded += shape.stride * bf_stem_row_size(&shape)) {
        for (int column = 0; column < shape.out.width; column++) {
            const float *window = padded + column * shape.stride * shape.in.channels;
            for (int c = 0; c < shape.out.channels; c += STEM_CHANNELS, out += STEM_CHANNELS)
                if (!fuse_in_double(&shape, weights + c, window, out))
                    fuse_exactly(&shape, weights + c, window, out);
        }
    }
}

#endif
