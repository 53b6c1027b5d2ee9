/* Measures every norm's statistics on a batch, as a training-mode pass would. */
#include "binary/strips.h"

/* Each image's room in the workspace is its activation, then one block's sums. */
typedef struct batch {
    bf_runtime *runtime;
    const bf_calibration *job;
    size_t image_bytes;
} batch;

uint32_t bf_norm_channels(const bf_runtime *runtime) { return (uint32_t)bf_channel_count(runtime); }

size_t bf_calibration_bytes_per_image(const bf_runtime *runtime) {
    size_t sums = 0;
    for (int block = 0; bf_is_binary(runtime) && block < runtime->geometry.block_count; block++) {
        size_t size = bf_map_size(runtime->geometry.blocks[block].out);
        if (size > sums) sums = size;
    }
    return runtime->workspace.values_bytes + sums * sizeof(int16_t);
}

static float *values_of(const batch *all, uint32_t image) {
    return (float *)all->job->workspace + image * (all->image_bytes / sizeof(float));
}

static int16_t *sums_of(const batch *all, uint32_t image) {
    return (int16_t *)(values_of(all, image) + all->runtime->workspace.values_bytes / sizeof(float));
}

/* Reads memory into the cache in order. The kernels walk down columns, which is slower from far away. */
static void fetch(const void *start, size_t bytes) {
    for (size_t line = 0; line < bytes; line += 64) (void)((const volatile uint8_t *)start)[line];
}

static size_t moments_start(const batch *all, uint32_t image, int norm) {
    return (size_t)image * (size_t)bf_channel_count(all->runtime) + (size_t)bf_norm_start(all->runtime, norm);
}

static void collect(const batch *all, uint32_t image, int norm, bf_map map) {
    size_t start = moments_start(all, image, norm);
    bf_collect_moments(all->runtime, norm % 2 ? BF_OUTPUT_MOMENTS : BF_RAW_MOMENTS, map,
                       all->job->frame_means + start, all->job->frame_squares + start);
}

/* Gives a norm the batch's statistics, for the layers behind it. */
static void settle(const batch *all, int norm) {
    const bf_calibration *job = all->job;
    if (!job->mean || (job->keeps_odd_norms && norm % 2)) return;
    bf_norm parameters = bf_current_norm(all->runtime, norm);
    float *mean = job->mean + bf_norm_start(all->runtime, norm);
    float *variance = job->variance + bf_norm_start(all->runtime, norm);
    for (int first = 0; first < parameters.channels; first += BF_WORD_BITS) {
        double totals[BF_WORD_BITS] = {0}, squares[BF_WORD_BITS] = {0};
        for (uint32_t image = 0; image < job->count; image++) {
            size_t start = moments_start(all, image, norm) + (size_t)first;
            for (size_t c = 0; c < BF_WORD_BITS; c++) {
                totals[c] += (double)job->frame_means[start + c];
                squares[c] += (double)job->frame_squares[start + c];
            }
        }
        for (int c = 0; c < BF_WORD_BITS; c++) {
            double average = totals[c] / job->count, scatter = squares[c] / job->count - average * average;
            mean[first + c] = (float)average;
            variance[first + c] = scatter > 0 ? (float)scatter : 0;
        }
    }
    parameters.mean = mean;
    parameters.variance = variance;
    bf_fold_norm(all->runtime, norm, parameters);
}

static void convolve_image(const batch *all, uint32_t index) {
    const bf_runtime *runtime = all->runtime;
    const bf_stem *stem = &runtime->geometry.stem;
    const uint8_t *image = all->job->images + index * bf_map_size(stem->in);
    bf_levels levels = bf_measure_levels(stem->in, image);
    BF_EACH_STRIP(strip, runtime, stem->out, 0, stem->out.height, 0) {
        float *out = values_of(all, index) + bf_strip_start(stem->out, strip);
        bf_stem_strip(runtime, image, &levels, strip, out);
        bf_observe_values(runtime, BF_RAW_MOMENTS, stem->out, strip, out);
    }
    collect(all, index, 0, stem->out);
}

static void normalise_stem(const batch *all, uint32_t image) {
    const bf_runtime *runtime = all->runtime;
    bf_map map = runtime->geometry.stem.out;
    BF_EACH_STRIP(strip, runtime, map, 0, map.height, 0) {
        float *values = values_of(all, image) + bf_strip_start(map, strip);
        runtime->kernels->apply_norm(values, strip.rows * map.width, map.channels, bf_folded(runtime, 0));
        bf_observe_values(runtime, BF_OUTPUT_MOMENTS, map, strip, values);
    }
    collect(all, image, 1, map);
}

static void convolve_block(const batch *all, int block, uint32_t image) {
    bf_map map = all->runtime->geometry.blocks[block].out;
    fetch(values_of(all, image), bf_map_size(all->runtime->geometry.blocks[block].in) * sizeof(float));
    bf_block_sums(all->runtime, (uint32_t)block, values_of(all, image), sums_of(all, image));
    bf_observe_sums(all->runtime, map, (bf_strip){0, map.height, 0}, sums_of(all, image));
    collect(all, image, 2 + 2 * block, map);
}

static void finish_block(const batch *all, int block, uint32_t image) {
    const bf_runtime *runtime = all->runtime;
    bf_map map = runtime->geometry.blocks[block].out;
    fetch(values_of(all, image), bf_map_size(runtime->geometry.blocks[block].in) * sizeof(float));
    fetch(sums_of(all, image), bf_map_size(map) * sizeof(int16_t));
    const float *input = bf_make_room(runtime, block, values_of(all, image));
    BF_EACH_STRIP(strip, runtime, map, 0, map.height, 0) {
        size_t start = bf_strip_start(map, strip);
        float *out = values_of(all, image) + start;
        bf_finish_strip(runtime, block, input, sums_of(all, image) + start, strip, out);
        bf_observe_values(runtime, BF_OUTPUT_MOMENTS, map, strip, out);
    }
    collect(all, image, 3 + 2 * block, map);
}

bf_status bf_calibrate(bf_runtime *runtime, const bf_calibration *job) {
    if (!runtime || !job || !job->images || !job->count || !job->workspace || !job->frame_means ||
        !job->frame_squares || !job->mean != !job->variance || runtime->workspace.workers != 1)
        return BF_BAD_ARGUMENT;
    if (!bf_is_binary(runtime)) return BF_NEEDS_BINARY_BODY;
    const batch all = {runtime, job, bf_calibration_bytes_per_image(runtime)};
    for (uint32_t image = 0; image < job->count; image++) convolve_image(&all, image);
    settle(&all, 0);
    for (uint32_t image = 0; image < job->count; image++) normalise_stem(&all, image);
    settle(&all, 1);
    for (int block = 0; block < runtime->geometry.block_count; block++) {
        for (uint32_t image = 0; image < job->count; image++) convolve_block(&all, block, image);
        settle(&all, 2 + 2 * block);
        for (uint32_t image = 0; image < job->count; image++) finish_block(&all, block, image);
        settle(&all, 3 + 2 * block);
    }
    bf_fold_norms(runtime, 0, runtime->geometry.norm_count);
    return BF_OK;
}
