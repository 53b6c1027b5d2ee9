#include "binary/strips.h"

#include <string.h>

uint64_t bf_prepared_start(const bf_runtime *runtime, int block) {
    uint64_t bytes = 0;
    for (int index = 0; runtime->kernel_set->prepared_bytes && index < block; index++)
        bytes += runtime->kernel_set->prepared_bytes(&runtime->geometry.blocks[index]);
    return bytes;
}

int bf_strip_rows(const bf_kernel_set *set, bf_map map) {
    if (set->uses_tables) return bf_min(bf_max(set->strip_pixels / map.width, 1), map.height);
    int rows = (set->strip_pixels + map.width - 1) / map.width;
    return bf_min(set->strip_pixels > 1 ? rows + rows % 2 : rows, map.height);
}

int bf_band_rows(const bf_runtime *runtime, bf_map map) {
    enum { LEAST_PIXELS = 24 }; /* that repay reading a block's weights */
    if (!runtime->workspace.is_banded) return map.height;
    int rows = bf_max((map.height - 1) / BF_MAX_TASKS, (LEAST_PIXELS - 1) / map.width) + 1;
    return rows + rows % 2;
}

bf_strip bf_strip_at(const bf_runtime *runtime, bf_map map, int first, int end, int worker) {
    return (bf_strip){first, bf_min(bf_strip_rows(runtime->kernel_set, map), end - first), worker};
}

void bf_stem_strip(const bf_runtime *runtime, const uint8_t *image, const bf_levels *levels, bf_strip strip,
                   float *out) {
    const bf_stem *stem = &runtime->geometry.stem;
    float *padded = bf_stem_scratch(runtime, strip.worker);
    int row_size = bf_stem_row_size(stem), rows = (strip.rows - 1) * stem->stride + stem->kernel;
    int top = strip.first * stem->stride - stem->padding;
    int first = bf_max(top, 0), end = bf_min(top + rows, stem->in.height);
    if (stem->padding > 0) memset(padded, 0, (size_t)(rows * row_size) * sizeof(float));
    if (first < end)
        runtime->kernels->scale_image(stem, image + (size_t)first * bf_row_size(stem->in), end - first,
                                      levels->gain, levels->offsets,
                                      padded + (first - top) * row_size + stem->padding * stem->in.channels);
    runtime->kernels->stem(stem, runtime->model.stem_weights, padded, strip.rows, out);
}

void bf_pack_strip(const bf_runtime *runtime, int block, const float *values, bf_strip strip,
                   uint32_t *bits) {
    const bf_block *shape = &runtime->geometry.blocks[block];
    int padding = shape->kernel / 2, row_words = bf_row_words(shape);
    if (padding > 0) {
        /* A strip clears its own rows, and the padding above or below if it is at that edge. */
        int end = strip.first + strip.rows;
        int top = strip.first == 0 ? 0 : strip.first + padding;
        int bottom = end + (end == shape->in.height ? 2 * padding : padding);
        for (int group = 0; group < shape->groups; group++)
            memset(bits + (size_t)group * bf_plane_words(shape) + top * row_words, 0,
                   (size_t)((bottom - top) * row_words) * sizeof *bits);
    }
    bits += (strip.first + padding) * row_words + padding * bf_group_words(shape);
    runtime->kernels->pack(shape, values, strip.rows, bf_folded(runtime, 1 + 2 * block), bits);
}

void bf_convolve_strip(const bf_runtime *runtime, int block, const uint32_t *bits, bf_strip strip,
                       int16_t *sums) {
    bf_convolution convolution = {
        .block = &runtime->geometry.blocks[block],
        .weights = bf_block_weights(runtime, block),
        .prepared = runtime->workspace.prepared_weights + bf_prepared_start(runtime, block),
        .bits = bits,
        .first_row = strip.first,
        .rows = strip.rows,
        .sums = sums,
        .scratch = bf_worker_scratch(runtime, block, strip.worker),
    };
    runtime->kernels->convolve(&convolution);
}

static void pool_rows(const bf_runtime *runtime, const bf_block *block, const float *input, int first,
                      int rows, float *out) {
    size_t row_size = bf_row_size(block->in);
    for (int row = first; row < first + rows; row++, out += block->out.width * block->in.channels) {
        int upper = 2 * row, lower = bf_min(upper + 1, block->in.height - 1);
        runtime->kernels->pool(input + (size_t)upper * row_size, input + (size_t)lower * row_size,
                               block->in.width, block->in.channels, out);
    }
}

/* Where the shape changes, the shortcut is set aside first, because the output may overwrite it. */
static const float *find_shortcut(const bf_runtime *runtime, int index, const float *input, bf_strip strip) {
    const bf_block *block = &runtime->geometry.blocks[index];
    if (bf_keeps_shape(block)) return input + bf_strip_start(block->in, strip);
    float *aside = bf_worker_scratch(runtime, index, strip.worker);
    size_t row_size = (size_t)(block->out.width * block->in.channels);
    if (block->stride == 2 && runtime->workspace.workers > 1)
        pool_rows(runtime, block, input, strip.first, strip.rows, aside);
    else
        memcpy(aside, input + (size_t)strip.first * row_size, (size_t)strip.rows * row_size * sizeof(float));
    return aside;
}

void bf_finish_strip(const bf_runtime *runtime, int block, const float *input, const int16_t *sums,
                     bf_strip strip, float *out) {
    const bf_block *shape = &runtime->geometry.blocks[block];
    int rows = bf_finished_rows(runtime->kernel_set, shape, strip.rows);
    for (int row = 0; row < strip.rows; row += rows) {
        size_t skipped = (size_t)row * bf_row_size(shape->out);
        bf_epilogue epilogue = {
            .sums = sums + skipped,
            .shortcut =
                find_shortcut(runtime, block, input, (bf_strip){strip.first + row, rows, strip.worker}),
            .norm = bf_folded(runtime, 2 + 2 * block),
            .slopes = runtime->model.slopes + shape->first_slope,
            .out = out + skipped,
            .pixels = rows * shape->out.width,
            .channels = shape->out.channels,
            .shortcut_channels = shape->in.channels,
        };
        runtime->kernels->finish(&epilogue);
    }
}

const float *bf_make_room(const bf_runtime *runtime, int index, float *values) {
    const bf_block *block = &runtime->geometry.blocks[index];
    if (block->stride == 2) pool_rows(runtime, block, values, 0, block->out.height, values);
    size_t size = bf_map_size((bf_map){block->out.height, block->out.width, block->in.channels});
    size_t lead = bf_live_floats(block) - size;
    return lead ? memmove(values + lead, values, size * sizeof(float)) : values;
}

bf_status bf_block_sums(bf_runtime *runtime, uint32_t block, const float *input, int16_t *sums) {
    if (!runtime || !input || !sums || block >= runtime->shape->block_count) return BF_BAD_ARGUMENT;
    if (!bf_is_binary(runtime)) return BF_NEEDS_BINARY_BODY;
    const bf_block *shape = &runtime->geometry.blocks[block];
    uint32_t *bits = runtime->workspace.bits[block % 2];
    BF_EACH_STRIP(strip, runtime, shape->in, 0, shape->in.height, 0) {
        bf_pack_strip(runtime, (int)block, input + bf_strip_start(shape->in, strip), strip, bits);
    }
    BF_EACH_STRIP(strip, runtime, shape->out, 0, shape->out.height, 0) {
        bf_convolve_strip(runtime, (int)block, bits, strip, sums + bf_strip_start(shape->out, strip));
    }
    return BF_OK;
}
