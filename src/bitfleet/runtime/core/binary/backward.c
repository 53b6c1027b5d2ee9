#include "binary/backward.h"

#include "engine/widths.h"
#include "kernels/transposed.h"

#include <math.h>
#include <string.h>

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

void bf_plan_backward(bf_runtime *runtime, bf_backward *backward) {
    const bf_geometry *geometry = &runtime->geometry;
    int first = geometry->block_count - runtime->memory.trained_blocks, widest = geometry->features;
    uint64_t saved = first == 0 ? bf_map_size(geometry->stem.out) : 0, maps[2] = {0}, sums = 0, scratch = 0;
    for (int index = first; index < geometry->block_count; index++) {
        const bf_block planned = bf_block_at(runtime->shape, geometry, index), *block = &planned;
        saved += bf_map_size(block->in);
        widest = bf_max(widest, block->in.channels);
        maps[index % 2] = larger(maps[index % 2], bf_map_size(block->in) * sizeof(float));
        maps[1 - index % 2] = larger(maps[1 - index % 2], bf_map_size(block->out) * sizeof(float));
        sums = larger(sums, bf_map_size(block->out) * sizeof(int16_t));
        if (runtime->kernel_set->transposed_bytes)
            scratch = larger(scratch, runtime->kernel_set->transposed_bytes(block));
    }
    backward->first_block = first;
    backward->first_norm = first == 0 ? 0 : 1 + 2 * first;
    backward->saved = bf_reserve(runtime, BF_SAVED_ACTIVATIONS, saved * sizeof(float));
    backward->sums = bf_reserve(runtime, BF_SAVED_ACTIVATIONS, sums);
    /* The forward pass's buffer is idle by then, and takes the larger map. */
    int large = maps[1] > maps[0];
    backward->maps[large] = maps[large] <= runtime->workspace.values_bytes
                                ? runtime->workspace.values[0]
                                : bf_reserve(runtime, BF_GRADIENTS, maps[large]);
    backward->maps[!large] = bf_reserve(runtime, BF_GRADIENTS, maps[!large]);
    backward->channels = bf_reserve(runtime, BF_GRADIENTS, 3 * (uint64_t)widest * sizeof(float));
    backward->scratch = bf_reserve(runtime, BF_GRADIENTS, scratch);
}

static float *saved_input(const bf_runtime *runtime, const bf_backward *backward, int block) {
    float *saved = backward->saved + (backward->first_norm == 0 ? bf_map_size(runtime->geometry.stem.out) : 0);
    for (int index = backward->first_block; index < block; index++)
        saved += bf_map_size(runtime->geometry.blocks[index].in);
    return saved;
}

void bf_traced_forward(bf_runtime *runtime, const bf_backward *backward, const uint8_t *image,
                       int observed_norms, float *logits) {
    bf_trace trace = {.stem = backward->first_norm == 0 ? backward->saved : NULL};
    for (int block = backward->first_block; block < runtime->geometry.block_count; block++)
        trace.inputs[block] = saved_input(runtime, backward, block);
    bf_forward(runtime, image, observed_norms, &trace, logits);
}

void bf_head_backward(const bf_runtime *runtime, const float *logit_gradient, float *feature_gradient) {
    int width = runtime->geometry.features;
    const float *weights = runtime->model.head_weights;
    for (int index = 0; index < runtime->geometry.classes; index++, weights += width)
        for (int c = 0; c < width; c++) feature_gradient[c] += logit_gradient[index] * weights[c];
}

/* One norm on the way back: the sums, over pixels, of its output's gradient and of that times its centred input. */
typedef struct norm_pass {
    int norm, channels;
    const float *mean, *scale, *shift;
    float *totals, *products;
} norm_pass;

static norm_pass begin_norm(const bf_runtime *runtime, const bf_backward *backward, int norm) {
    bf_norm current = bf_current_norm(runtime, norm);
    bf_affine folded = bf_folded(runtime, norm);
    float *totals = memset(backward->channels, 0, 2 * (size_t)current.channels * sizeof(float));
    return (norm_pass){norm, current.channels, current.mean, folded.scale, folded.shift, totals,
                       totals + current.channels};
}

static void end_norm(const bf_runtime *runtime, const norm_pass *pass, float *gradient) {
    int trained = runtime->overrides.trained_channels;
    float *gamma = gradient + (bf_norm_start(runtime, pass->norm) - (bf_channel_count(runtime) - trained));
    const float *variance = bf_current_norm(runtime, pass->norm).variance;
    for (int c = 0; c < pass->channels; c++) {
        gamma[c] += pass->products[c] / sqrtf(variance[c] + BF_NORM_EPSILON);
        gamma[trained + c] += pass->totals[c];
    }
}

static void through_plain_norm(const norm_pass *pass, const float *input, const float *gradient, int pixels) {
    for (int pixel = 0; pixel < pixels; pixel++, input += pass->channels, gradient += pass->channels) {
        for (int c = 0; c < pass->channels; c++) {
            pass->totals[c] += gradient[c];
            pass->products[c] += gradient[c] * (input[c] - pass->mean[c]);
        }
    }
}

/* The shortcut's channels of one output pixel; `pooled` takes them at stride 2. */
BF_ALWAYS_INLINE const float *shortcut_at(const bf_runtime *runtime, const bf_block *block, const float *input,
                                          int pixel, float *pooled) {
    size_t channels = (size_t)block->in.channels;
    if (block->stride == 1) return input + (size_t)pixel * channels;
    int row = pixel / block->out.width * 2, column = pixel % block->out.width * 2;
    const float *upper = input + (size_t)(row * block->in.width + column) * channels;
    const float *lower = row + 1 < block->in.height ? upper + bf_row_size(block->in) : upper;
    runtime->kernels->pool(upper, lower, bf_min(2, block->in.width - column), block->in.channels, pooled);
    return pooled;
}

/* Back through PReLU, in place, for `count` channels of one pixel from channel `first`. */
BF_ALWAYS_INLINE void through_activation(const norm_pass *pass, int first, int count, const int16_t *sums,
                                         const float *shortcut, const float *slopes, float *restrict gradient,
                                         float *restrict totals, float *restrict products) {
    const float *mean = pass->mean, *scale = pass->scale, *shift = pass->shift;
    for (int c = first; c < first + count; c++) {
        float sum = sums[c], slope = slopes[c], value = (sum * scale[c] + shift[c]) + shortcut[c - first];
        float passed = gradient[c] * (value > 0 ? 1.0f : slope);
        gradient[c] = passed;
        totals[c] += passed;
        products[c] += passed * (sum - mean[c]);
    }
}

/* Back through sign and the norm before it, in place, for one pixel. */
BF_ALWAYS_INLINE void through_sign(const norm_pass *pass, const float *input, float *restrict gradient,
                                   float *restrict totals, float *restrict products) {
    const float *mean = pass->mean, *scale = pass->scale, *shift = pass->shift;
    for (int c = 0, channels = pass->channels; c < channels; c++) {
        float slope = 2 - 2 * fabsf(input[c] * scale[c] + shift[c]);
        float passed = gradient[c] * (slope > 0 ? slope : 0);
        gradient[c] = passed * scale[c];
        totals[c] += passed;
        products[c] += passed * (input[c] - mean[c]);
    }
}

BF_ALWAYS_INLINE void add_shortcut(const bf_block *block, int pixel, const float *out_gradient,
                                   float *restrict gradient) {
    int row = pixel / block->in.width, column = pixel % block->in.width, stride = block->stride;
    int rows = bf_min(stride, block->in.height - row / stride * stride);
    int columns = bf_min(stride, block->in.width - column / stride * stride);
    float share = 1.0f / (float)(rows * columns);
    out_gradient += (size_t)(row / stride * block->out.width + column / stride) * (size_t)block->out.channels;
    for (int first = 0; first < block->out.channels; first += block->in.channels)
        for (int c = 0, count = bf_min(block->in.channels, block->out.channels - first); c < count; c++)
            gradient[c] += out_gradient[first + c] * share;
}

BF_ALWAYS_INLINE void through_block(bf_runtime *runtime, const bf_backward *backward, int index, float *gradient) {
    const bf_block *block = &runtime->geometry.blocks[index];
    const float *input = saved_input(runtime, backward, index);
    float *in_gradient = backward->maps[index % 2], *out_gradient = backward->maps[1 - index % 2];
    int in_channels = block->in.channels, out_channels = block->out.channels;

    bf_block_sums(runtime, (uint32_t)index, input, backward->sums);
    norm_pass pass = begin_norm(runtime, backward, 2 + 2 * index);
    for (int pixel = 0; pixel < block->out.height * block->out.width; pixel++) {
        const float *shortcut = shortcut_at(runtime, block, input, pixel, pass.products + out_channels);
        size_t at = (size_t)pixel * (size_t)out_channels;
        for (int first = 0; first < out_channels; first += in_channels)
            through_activation(&pass, first, bf_min(in_channels, out_channels - first), backward->sums + at,
                               shortcut, runtime->model.slopes + block->first_slope, out_gradient + at,
                               pass.totals, pass.products);
    }
    end_norm(runtime, &pass, gradient);

    memset(in_gradient, 0, bf_map_size(block->in) * sizeof(float));
    bf_transposed job = {block, bf_block_weights(runtime, index), out_gradient, pass.scale, in_gradient,
                         backward->scratch};
    for (int group = 0, width = out_channels / block->groups; group < block->groups; group++)
        for (int c = 0; c < width; c += BF_CHUNK_CHANNELS)
            runtime->kernels->transposed(&job, group * width + c, bf_min(BF_CHUNK_CHANNELS, width - c));

    pass = begin_norm(runtime, backward, 1 + 2 * index);
    for (int pixel = 0; pixel < block->in.height * block->in.width; pixel++) {
        size_t at = (size_t)pixel * (size_t)in_channels;
        through_sign(&pass, input + at, in_gradient + at, pass.totals, pass.products);
        add_shortcut(block, pixel, out_gradient, in_gradient + at);
    }
    end_norm(runtime, &pass, gradient);
}

BF_DEFINE_FOR_EACH_WIDTH(through_any_block, through_block,
                         (bf_runtime * runtime, const bf_backward *backward, int index, float *gradient),
                         (runtime, backward, index, gradient))

void bf_run_backward(bf_runtime *runtime, const bf_backward *backward, const float *feature_gradient,
                     float *gradient) {
    const bf_geometry *geometry = &runtime->geometry;
    runtime->work.backward_passes++;
    norm_pass pass = begin_norm(runtime, backward, geometry->norm_count - 1);
    through_plain_norm(&pass, runtime->pooled, feature_gradient, 1);
    end_norm(runtime, &pass, gradient);
    if (backward->first_block == geometry->block_count) return;

    bf_map last = geometry->blocks[geometry->block_count - 1].out;
    float *map = backward->maps[geometry->block_count % 2], share = 1.0f / (float)(last.height * last.width);
    for (int pixel = 0; pixel < last.height * last.width; pixel++, map += last.channels)
        for (int c = 0; c < last.channels; c++) map[c] = feature_gradient[c] * pass.scale[c] * share;
    for (int block = geometry->block_count - 1; block >= backward->first_block; block--)
        through_any_block(runtime, backward, block, gradient);
    if (backward->first_norm > 0) return;

    pass = begin_norm(runtime, backward, 0);
    through_plain_norm(&pass, backward->saved, backward->maps[0], geometry->stem.out.height * geometry->stem.out.width);
    end_norm(runtime, &pass, gradient);
}
