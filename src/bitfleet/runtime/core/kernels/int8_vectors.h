/* The int8 kernels, written once over a few operations on vectors of LANES channels. A set defines those,
 * includes this file, and lists VECTOR_KERNELS. int8_avx2_vectors.h is an example, and says what each does.
 *
 * Vectors of channels are computed from the last to the first. So where the last reaches beyond the channels,
 * and into the next pixel's sums, it is written over. */
#include "kernels/int8_moments.h"
#include "kernels/kernels.h"

#include <string.h>

#define VECTOR_KERNELS {prepare, dense, depthwise, requantise, add_moments, add_levels, multiply}

enum { TILE_VECTORS = 2, TOP_QUAD = 128 };

BF_ALWAYS_INLINE int vectors_of(const bf_layer *layer) { return (layer->channels + LANES - 1) / LANES; }

/* ---- Dense layers. They multiply bytes where the set can, and else inputs widened to 16 bits. ---- */

/* Whether the products of each quad add up within 16 bits; see `quad_sums` in ordinary/int8_network.py. */
static int has_narrow_quads(const int8_t *weights, int filters, int depth) {
    for (int filter = 0; filter < filters; filter++, weights += depth) {
        for (int first = 0; first < depth; first += 8) {
            int sums[2][2] = {{0}};
            for (int k = first; k < bf_min(first + 8, depth); k++)
                sums[k / 2 % 2][weights[k] < 0] += weights[k];
            if (bf_max(bf_max(sums[0][0], sums[1][0]), -bf_min(sums[0][1], sums[1][1])) > TOP_QUAD) return 0;
        }
    }
    return 1;
}

BF_ALWAYS_INLINE size_t panel_bytes(int depth) {
    return LANES * (sizeof(int32_t) + bf_round_up((size_t)depth, 8));
}

BF_ALWAYS_INLINE int place_in_pairs(int lane, int k) {
    return PAIRS_ARE_PLANAR ? k * LANES + lane : 2 * lane + k;
}

/* A flag for bytes, and then a panel for each vector of filters: its first totals, and its weights. */
static void prepare_dense(const bf_filters *filters) {
    int depth = bf_filter_depth(filters->layer, filters->in), count = filters->layer->channels;
    int in_bytes =
        MULTIPLIES_BYTES && (!NEEDS_NARROW_QUADS || has_narrow_quads(filters->weights, count, depth));
    int8_t *prepared = filters->prepared;
    prepared[0] = (int8_t)in_bytes;
    for (int filter = 0; filter < count; filter++) {
        const int8_t *from = filters->weights + (size_t)filter * (size_t)depth;
        int8_t *panel = prepared + BF_ARENA_ALIGNMENT + (size_t)(filter / LANES) * panel_bytes(depth);
        int8_t *to = panel + LANES * sizeof(int32_t);
        int32_t lane = filter % LANES, total = 0;
        for (int k = 0; k < depth; k++) {
            to[in_bytes ? k / 4 * 4 * LANES + 4 * lane + k % 4
                        : k / 2 * 2 * LANES + place_in_pairs(lane, k % 2)] = from[k];
            total += from[k];
        }
        total *= in_bytes ? BYTE_OFFSET - filters->in->zero : 0;
        memcpy(panel + (size_t)lane * sizeof total, &total, sizeof total);
    }
}

typedef struct tile {
    const int8_t *panel;
    const uint8_t *windows;
    int32_t *sums;
    ptrdiff_t panel_bytes, stride, depth, filters;
} tile;

KERNEL BF_ALWAYS_INLINE void multiply_tile(tile at, const int pixels, const int vectors, const int in_bytes) {
    totals sums[TILE_PIXELS][TILE_VECTORS];
    BF_EACH(p, pixels)
        BF_EACH(v, vectors) sums[p][v] = load_totals(at.panel + v * at.panel_bytes);
    const int8_t *weights = at.panel + LANES * sizeof(int32_t);
    ptrdiff_t k = 0;
    do {
#if MULTIPLIES_BYTES
        if (in_bytes) {
            octets w[TILE_VECTORS];
            BF_EACH(v, vectors) w[v] = load_octets(weights + v * at.panel_bytes + k * LANES);
            BF_EACH(p, pixels) {
                eight x = spread_eight(at.windows + p * at.stride + k);
                BF_EACH(v, vectors) sums[p][v] = add_octets(sums[p][v], x, w[v]);
            }
            continue;
        }
#endif
        pairs w[TILE_VECTORS];
        BF_EACH(v, vectors) w[v] = widen_pairs(weights + v * at.panel_bytes + k * LANES);
        BF_EACH(p, pixels) {
            two x = spread_two(at.windows + p * at.stride + 2 * k);
            BF_EACH(v, vectors) sums[p][v] = add_spread(sums[p][v], x, w[v]);
        }
    } while ((k += in_bytes ? 8 : 2) < at.depth);
    BF_EACH(p, pixels)
        BF_EACH(v, vectors) store_totals(at.sums + p * at.filters + v * LANES, sums[p][v]);
}

KERNEL BF_ALWAYS_INLINE void multiply_panels(tile at, int left, const int vectors, const int in_bytes) {
#define MULTIPLY_TILES(pixels)                                                                               \
    for (; left >= (pixels); left -= (pixels)) {                                                             \
        multiply_tile(at, pixels, vectors, in_bytes);                                                        \
        at.windows += (pixels) * at.stride;                                                                  \
        at.sums += (pixels) * at.filters;                                                                    \
    }
    /* Adding in 16 bits first takes the registers of half the pixels. */
    if (!(in_bytes && NEEDS_NARROW_QUADS && vectors > 1)) MULTIPLY_TILES(TILE_PIXELS)
    if (TILE_PIXELS > 4) MULTIPLY_TILES(TILE_PIXELS / 2)
    MULTIPLY_TILES(1)
}

KERNEL BF_ALWAYS_INLINE void multiply_filters(const bf_filters *filters, const void *windows,
                                              ptrdiff_t stride, int pixels, int32_t *sums,
                                              const int in_bytes) {
    const int depth = bf_filter_depth(filters->layer, filters->in);
    const int8_t *panels = (const int8_t *)filters->prepared + BF_ARENA_ALIGNMENT;
    tile at = {NULL, windows, NULL, (ptrdiff_t)panel_bytes(depth), stride, depth, filters->layer->channels};
    for (int left = vectors_of(filters->layer); left > 0;) {
        int vectors = left % TILE_VECTORS ? 1 : TILE_VECTORS;
        left -= vectors;
        at.panel = panels + left * at.panel_bytes;
        at.sums = sums + left * LANES;
        if (vectors == 1)
            multiply_panels(at, pixels, 1, in_bytes);
        else
            multiply_panels(at, pixels, TILE_VECTORS, in_bytes);
    }
}

KERNEL static void dense(const bf_filters *filters, const bf_dense *strip, int32_t *sums) {
    if (MULTIPLIES_BYTES && (!NEEDS_NARROW_QUADS || *(const int8_t *)filters->prepared)) {
        multiply_filters(filters, strip->windows, strip->stride, strip->pixels, sums, 1);
        return;
    }
    const uint8_t *restrict from = strip->windows;
    int16_t *restrict to = strip->widened;
    const int zero = filters->in->zero;
    for (ptrdiff_t i = 0, end = (ptrdiff_t)strip->pixels * strip->stride; i < end; i++)
        to[i] = (int16_t)(from[i] - zero);
    multiply_filters(filters, to, 2 * (ptrdiff_t)strip->stride, strip->pixels, sums, 0);
}

/* ---- Depthwise layers. A lane holds one channel of two rows. ---- */

/* [vector][column][pair of rows] */
static void prepare_depthwise(const bf_filters *filters) {
    const int rows = filters->layer->kernel[0], columns = filters->layer->kernel[1], groups = (rows + 1) / 2;
    const int8_t *from = filters->weights;
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            for (int c = 0; c < filters->layer->channels; c++) {
                int16_t *to = (int16_t *)filters->prepared +
                              ((c / LANES * columns + column) * groups + row / 2) * 2 * LANES;
                to[place_in_pairs(c % LANES, row % 2)] = *from++;
            }
}

/* Each input column is read once, and added to all the outputs whose windows hold it. */
KERNEL BF_ALWAYS_INLINE void slide(const bf_filters *filters, const bf_window_rows *window, int32_t *sums,
                                   const int side, const int stride) {
    enum { MOST_SIDE = 5, MOST_GROUPS = 3 };
    const int groups = (side + 1) / 2, open = (side + stride - 1) / stride;
    const int holds = side * groups <= HELD_PAIRS;
    const ptrdiff_t channels = filters->layer->channels, outputs = filters->layer->width * channels;
    const size_t row_bytes = bf_row_bytes(filters->in);
    const ptrdiff_t start = -filters->layer->pads[1] * channels;
    const levels_zero zero = spread_zero(filters->in->zero);
    for (int vector = vectors_of(filters->layer) - 1; vector >= 0; vector--) {
        const int16_t *weights = (const int16_t *)filters->prepared + vector * side * groups * 2 * LANES;
        const uint8_t *rows[MOST_SIDE];
        BF_EACH(row, side) rows[row] = window->rows[row] + vector * LANES;
        pairs held[MOST_SIDE * MOST_GROUPS];
        if (holds)
            BF_EACH(i, side * groups) held[i] = load_pairs(weights + i * 2 * LANES);
        totals partial[MOST_SIDE]; /* of the newest window first */
        BF_EACH(j, open) partial[j] = no_totals();
        for (ptrdiff_t in = start, out = (1 - open) * channels; out < outputs; out += channels) {
            BF_IN_REGISTER(weights); /* or compilers keep an address for each */
            BF_EACH(phase, stride) {
                if (BF_LIKELY((size_t)in < row_bytes))
                    BF_EACH(g, groups) {
                        const int both = 2 * g + 1 < side;
                        pairs x = both ? centred_pairs(rows[2 * g] + in, rows[2 * g + 1] + in, zero)
                                       : centred_firsts(rows[2 * g] + in, zero);
                        BF_EACH(j, open)
                            if (j * stride + phase < side) {
                                const int i = (j * stride + phase) * groups + g;
                                partial[j] =
                                    add_pairs(partial[j], x,
                                              holds ? held[i] : load_pairs(weights + i * 2 * LANES), both);
                            }
                    }
                in += channels;
            }
            if (BF_LIKELY(out >= 0)) store_totals(sums + out + vector * LANES, partial[open - 1]);
            BF_EACH(j, open - 1) partial[open - 1 - j] = partial[open - 2 - j];
            partial[0] = no_totals();
        }
    }
}

KERNEL static void depthwise(const bf_filters *filters, const bf_window_rows *rows, int32_t *sums) {
    const bf_layer *layer = filters->layer;
    int side = layer->kernel[0] == layer->kernel[1] && layer->dilations[1] == 1 ? layer->kernel[0] : 0;
    int stride = layer->strides[1];
    if (side == 3 && stride == 1)
        slide(filters, rows, sums, 3, 1);
    else if (side == 3 && stride == 2)
        slide(filters, rows, sums, 3, 2);
    else if (side == 5 && stride == 1)
        slide(filters, rows, sums, 5, 1);
    else if (side == 5 && stride == 2)
        slide(filters, rows, sums, 5, 2);
    else
        bf_int8_scalar.depthwise(filters, rows, sums);
}

static void prepare(const bf_filters *filters) {
    (filters->layer->kind == BF_DENSE ? prepare_dense : prepare_depthwise)(filters);
}

/* ---- Squeeze and excite ---- */

KERNEL static void add_levels(const uint8_t *levels, int zero, int pixels, int channels, int32_t *sums) {
    for (ptrdiff_t c = 0; c < channels; c += LANES) {
        totals sum = no_totals();
        const uint8_t *from = levels + c;
        for (int pixel = 0; pixel < pixels; pixel++, from += channels)
            sum = plus_totals(sum, centred_totals(from, zero));
        store_totals(sums + c, sum);
    }
}

KERNEL static void multiply(const uint8_t *a, int a_zero, const uint8_t *b, int b_zero, int count,
                            int repeats, int32_t *sums) {
    for (int run = 0; run < repeats; run++, a += count, sums += count)
        for (ptrdiff_t i = 0; i < count; i += LANES)
            store_totals(sums + i,
                         times_totals(centred_totals(a + i, a_zero), centred_totals(b + i, b_zero)));
}

/* ---- Requantisation, of four vectors at a time, whichever pixels they belong to ---- */

KERNEL BF_ALWAYS_INLINE void requantise_as(const bf_requantiser *given, bf_strip strip, uint8_t *levels,
                                           const int has_shortcut, const int is_swish) {
    enum { BLOCK = 4 * LANES };
    const bf_requantiser with = *given;
    const ptrdiff_t count = (ptrdiff_t)strip.pixels * with.channels, advance = BLOCK % with.channels;
    uint8_t rest[BLOCK];
    for (ptrdiff_t at = 0, c = 0; at < count; at += BLOCK) {
        floats block[4];
        BF_EACH(v, 4) {
            const ptrdiff_t i = at + v * LANES, channel = c + v * LANES;
            floats x = times(floats_of(load_totals(strip.sums + i)), load_floats(with.scale + channel));
            x = plus(x, load_floats(with.offset + channel));
            if (has_shortcut) {
                floats added = floats_of(centred_totals(strip.shortcut + i, with.shortcut_zero));
                x = plus(x, times(added, load_floats(with.shortcut_scale + channel)));
            }
            if (is_swish) {
                floats gate = plus(times(x, load_floats(with.gate_slope + channel)), all(0.5f));
                x = plus(times(x, at_most(at_least(gate, all(0)), all(1))), all(with.swish_lift));
            }
            block[v] = at_most(x, all(with.high));
        }
        store_levels(at + BLOCK <= count ? levels + at : rest, block, (uint8_t)with.low);
        c += advance;
        if (c >= with.channels) c -= with.channels;
    }
    if (count % BLOCK) memcpy(levels + count - count % BLOCK, rest, (size_t)(count % BLOCK));
}

KERNEL static void requantise(const bf_requantiser *with, bf_strip strip, uint8_t *levels) {
    if (strip.shortcut)
        requantise_as(with, strip, levels, 1, with->gate_slope != NULL);
    else if (with->gate_slope)
        requantise_as(with, strip, levels, 0, 1);
    else
        requantise_as(with, strip, levels, 0, 0);
}
