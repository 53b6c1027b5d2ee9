/* What a step needs beside its tensors. The same code measures it and places it. */
#include "int8/int8_body.h"

/* A strip of a dense layer has about this many bytes of sums and windows, and whole tiles of pixels. */
enum { SCALAR_STRIP_BYTES = 2048, VECTOR_STRIP_BYTES = 16384, VECTOR_PIXELS = 24 };
enum { COPY_OVERRUN = 15 }; /* see copy_runs */

typedef struct divider {
    uint8_t *work;
    uint64_t end, alignment;
} divider;

static void *take(divider *from, uint64_t bytes) {
    uint64_t start = (from->end + from->alignment - 1) & ~(from->alignment - 1);
    from->end = start + bytes;
    return from->work && bytes ? from->work + (size_t)start : NULL;
}

static bf_requantiser take_requantiser(divider *from, const bf_int8_step *step, int wrap) {
    uint64_t bytes = ((uint64_t)step->out->channels + (uint64_t)wrap) * sizeof(float);
    bf_requantiser taken = {.channels = step->out->channels};
    taken.scale = take(from, bytes);
    taken.offset = take(from, bytes);
    taken.shortcut_scale = take(from, step->shortcut ? bytes : 0);
    taken.shortcut_zero = step->shortcut ? step->shortcut->zero : 0;
    return taken;
}

static int is_own_windows(const bf_layer *layer, const bf_layer *in) {
    return layer->kernel[0] * layer->kernel[1] * layer->strides[0] * layer->strides[1] == 1 &&
           layer->height == in->height && layer->width == in->width && in->kind != BF_IMAGE &&
           !bf_is_streamed(in);
}

static void take_dense(divider *from, bf_int8_job *job, int for_vectors) {
    const bf_layer *layer = job->step.layer;
    int depth = bf_filter_depth(layer, job->step.in), gathers = !is_own_windows(layer, job->step.in);
    int tile = for_vectors ? VECTOR_PIXELS : BF_SCALAR_PIXELS;
    job->window_stride = gathers ? (int)bf_round_up((size_t)depth + COPY_OVERRUN, 8) : depth;
    int pixel_bytes = job->window_stride + layer->channels * (int)sizeof(int32_t);
    int tiles = bf_max(1, (for_vectors ? VECTOR_STRIP_BYTES : SCALAR_STRIP_BYTES) / pixel_bytes / tile);
    job->strip_pixels = tiles * tile;
    job->most_pixels = bf_min(job->strip_pixels + (for_vectors ? tile / 2 : 0), layer->height * layer->width);
    uint64_t stride = bf_round_up((size_t)job->window_stride, 8);
    job->windows = take(from, gathers ? (uint64_t)job->most_pixels * stride : 0);
    job->widened = take(from, (uint64_t)(for_vectors ? job->most_pixels : tile) * stride * sizeof(int16_t));
}

void bf_plan_int8_body(bf_runtime *runtime) {
    const bf_int8_bytes *bytes = &runtime->shape->int8;
    int for_vectors = bf_find_kernel_set(runtime->config.kernels) != bf_find_kernel_set(BF_KERNELS_SCALAR);
    runtime->int8.work =
        bf_reserve(runtime, BF_ACTIVATIONS, for_vectors ? bytes->vector_work : bytes->scalar_work);
    runtime->int8.prepared = for_vectors ? bf_reserve(runtime, BF_WEIGHTS, bytes->prepared) : NULL;
}

uint64_t bf_lay_out_job(bf_int8_job *job, uint64_t start, int for_vectors) {
    const bf_int8_step *step = &job->step;
    const bf_layer *layer = step->layer;
    divider from = {job->work, start, for_vectors ? BF_ARENA_ALIGNMENT : sizeof(uint64_t)};
    const int wrap = for_vectors ? BF_CHANNEL_WRAP : 0;
    job->to_levels = take_requantiser(&from, step, wrap);
    if (step->activation && step->activation->kind == BF_HARD_SWISH)
        job->to_levels.gate_slope = take(&from, sizeof(float) * (layer->channels + (uint64_t)wrap));
    if (step->tap >= 0) job->to_values = take_requantiser(&from, step, 0);
    job->moments = take(&from, step->tap >= 0 ? 3 * sizeof(float) * layer->channels : 0);
    job->padding = take(&from, for_vectors && layer->kind == BF_DEPTHWISE ? bf_row_bytes(step->in) : 0);
    job->strip_pixels = job->most_pixels = layer->width;
    if (layer->kind == BF_DENSE) take_dense(&from, job, for_vectors);
    job->sums = take(&from, (uint64_t)job->most_pixels * layer->channels * sizeof(int32_t));
    return from.end + (for_vectors ? BF_INT8_SLACK : 0);
}
