/* Looking into a runtime, and timing its parts. */
#include "binary/strips.h"

#include <string.h>

static void read_head(const bf_runtime *runtime, float *weights) {
    const bf_overrides *adapted = &runtime->overrides;
    size_t classes = runtime->shape->classes, rank = runtime->shape->adapter_rank;
    size_t width = (size_t)runtime->geometry.features;
    memcpy(weights, runtime->model.head_weights, classes * width * sizeof(float));
    if (!adapted->adapter_up) return;
    for (size_t row = 0; row < classes; row++)
        for (size_t r = 0; r < rank; r++)
            for (size_t c = 0; c < width; c++)
                weights[row * width + c] +=
                    adapted->adapter_up[row * rank + r] * adapted->adapter_down[r * width + c];
}

void bf_read_adapted(const bf_runtime *runtime, float *gamma, float *beta, float *mean, float *variance,
                     float *head_weights) {
    for (int index = 0; index < runtime->geometry.norm_count; index++) {
        bf_norm norm = bf_current_norm(runtime, index);
        int start = bf_norm_start(runtime, index);
        size_t bytes = (size_t)norm.channels * sizeof(float);
        memcpy(gamma + start, norm.gamma, bytes);
        memcpy(beta + start, norm.beta, bytes);
        memcpy(mean + start, norm.mean, bytes);
        memcpy(variance + start, norm.variance, bytes);
    }
    read_head(runtime, head_weights);
}

bf_status bf_timed_step(bf_runtime *runtime, const uint8_t *image, float *logits, bf_clock clock,
                        void *context, uint64_t *ticks) {
    if (!runtime || !clock || !ticks) return BF_BAD_ARGUMENT;
    bf_timer timer = {clock, context, ticks, clock(context)};
    runtime->timer = &timer;
    bf_status status = bf_step(runtime, image, logits);
    bf_lap(runtime, runtime->geometry.block_count + 2);
    runtime->timer = NULL;
    return status;
}

static void repeat_stem(const bf_runtime *runtime, uint32_t repeats) {
    const bf_stem *stem = &runtime->geometry.stem;
    float *padded = bf_stem_scratch(runtime, 0);
    /* What was left there may read as subnormal floats, which are slow. */
    memset(padded, 0, bf_stem_scratch_bytes(runtime->kernel_set, stem));
    for (uint32_t repeat = 0; repeat < repeats; repeat++) {
        BF_EACH_STRIP(strip, runtime, stem->out, 0, stem->out.height, 0) {
            runtime->kernels->stem(stem, runtime->model.stem_weights, padded, strip.rows,
                                   runtime->workspace.values[0]);
        }
    }
}

static void repeat_block(const bf_runtime *runtime, int block, uint32_t repeats) {
    bf_map map = runtime->geometry.blocks[block].out;
    for (uint32_t repeat = 0; repeat < repeats; repeat++) {
        BF_EACH_STRIP(strip, runtime, map, 0, map.height, 0) {
            bf_convolve_strip(runtime, block, runtime->workspace.bits[block % 2], strip,
                              bf_worker_sums(runtime, block, 0));
        }
    }
}

bf_status bf_repeat_kernel(bf_runtime *runtime, uint32_t layer, uint32_t repeats) {
    if (!runtime || layer > runtime->shape->block_count) return BF_BAD_ARGUMENT;
    if (!bf_is_binary(runtime)) return BF_NEEDS_BINARY_BODY;
    if (layer == 0)
        repeat_stem(runtime, repeats);
    else
        repeat_block(runtime, (int)layer - 1, repeats);
    return BF_OK;
}
