/* One image through a binary body.
 *
 * A layer is computed a strip at a time, and each strip is observed and packed for the next block
 * while it is still in the cache. Workers take different rows. */
#include "binary/strips.h"
#include "engine/taps.h"

#include <string.h>

typedef struct layer_job {
    const bf_runtime *runtime;
    const bf_trace *trace;
    int observed_norms;
    int layer; /* 0 is the stem, and 1 + b is block b; its norms are 2 * layer and the next */
    enum { WHOLE_LAYER, UP_TO_STEM_NORM, FROM_STEM_NORM } part; /* routing falls between the last two */
    bf_map map;
    const uint8_t *image;
    bf_levels levels;
    const float *input;
    float *output;
} layer_job;

static void keep(float *saved, bf_map map, bf_strip strip, const float *values) {
    if (saved)
        memcpy(saved + bf_strip_start(map, strip), values,
               (size_t)strip.rows * bf_row_size(map) * sizeof(float));
}

static int observes(const layer_job *job, int norm) {
    return norm < job->observed_norms && !(norm % 2 && job->runtime->skips_odd_norms);
}

static void compute_stem(const layer_job *job, bf_strip strip, float *out) {
    const bf_runtime *runtime = job->runtime;
    if (job->part != FROM_STEM_NORM) {
        bf_stem_strip(runtime, job->image, &job->levels, strip, out);
        if (job->trace) keep(job->trace->stem, job->map, strip, out);
        if (observes(job, 0)) bf_observe_values(runtime, BF_RAW_MOMENTS, job->map, strip, out);
    }
    if (job->part == UP_TO_STEM_NORM) return;
    runtime->kernels->apply_norm(out, strip.rows * job->map.width, job->map.channels, bf_folded(runtime, 0));
}

static void compute_block(const layer_job *job, bf_strip strip, float *out) {
    const bf_runtime *runtime = job->runtime;
    int block = job->layer - 1;
    int16_t *saved = job->trace ? job->trace->sums[block] : NULL;
    int16_t *sums =
        saved ? saved + bf_strip_start(job->map, strip) : bf_worker_sums(runtime, block, strip.worker);
    bf_convolve_strip(runtime, block, runtime->workspace.bits[block % 2], strip, sums);
    if (observes(job, 2 * job->layer)) bf_observe_sums(runtime, job->map, strip, sums);
    bf_finish_strip(runtime, block, job->input, sums, strip, out);
}

static void compute_rows(const layer_job *job, int begin, int end, int worker) {
    const bf_runtime *runtime = job->runtime;
    const bf_workspace *workspace = &runtime->workspace;
    int is_last = job->layer == runtime->geometry.block_count;
    BF_EACH_STRIP(strip, runtime, job->map, begin, end, worker) {
        float *out = job->output + bf_strip_start(job->map, strip);
        (job->layer == 0 ? compute_stem : compute_block)(job, strip, out);
        if (job->part == UP_TO_STEM_NORM) continue;
        if (job->trace) keep(job->trace->inputs[job->layer], job->map, strip, out);
        if (is_last || observes(job, 2 * job->layer + 1))
            bf_observe_values(runtime, BF_OUTPUT_MOMENTS, job->map, strip, out);
        if (!is_last) bf_pack_strip(runtime, job->layer, out, strip, workspace->bits[job->layer % 2]);
    }
}

static void compute_band(void *argument, int band, int worker) {
    const layer_job *job = argument;
    int rows = bf_band_rows(job->runtime, job->map);
    compute_rows(job, band * rows, bf_min((band + 1) * rows, job->map.height), worker);
}

static void compute_layer(bf_runtime *runtime, layer_job *job) {
    if (bf_has_helpers(runtime))
        runtime->config.parallel_for(runtime->config.pool, compute_band, job,
                                     bf_band_count(runtime, job->map));
    else
        compute_rows(job, 0, job->map.height, 0);
    for (int norm = 2 * job->layer; norm < 2 * job->layer + 2; norm++) {
        if (!observes(job, norm) || job->part == (norm % 2 ? UP_TO_STEM_NORM : FROM_STEM_NORM)) continue;
        int start = bf_observed_start(runtime, norm);
        bf_collect_moments(runtime, norm % 2 ? BF_OUTPUT_MOMENTS : BF_RAW_MOMENTS, job->map,
                           runtime->frame_mean + start, runtime->frame_square + start);
        if (norm % 2 == 0 && job->layer < runtime->taps.count)
            bf_whiten_tap(runtime, job->layer, runtime->frame_mean + start, runtime->frame_square + start);
    }
    bf_lap(runtime, job->layer);
}

/* The method sees the stem's moments before any norm is applied, and may fold other norms for this image. */
static void compute_routed_stem(bf_runtime *runtime, layer_job job) {
    job.observed_norms = bf_max(job.observed_norms, 1);
    job.part = UP_TO_STEM_NORM;
    compute_layer(runtime, &job);
    runtime->overrides.route(runtime);
    bf_lap(runtime, runtime->geometry.block_count + 2);
    job.part = FROM_STEM_NORM;
    compute_layer(runtime, &job);
}

/* A block overwrites its input. Only workers side by side need a second buffer, and only to change shape. */
static void place_output(const bf_runtime *runtime, int block, layer_job *job) {
    const bf_workspace *workspace = &runtime->workspace;
    job->input = job->output;
    if (workspace->workers == 1)
        job->input = bf_make_room(runtime, block, job->output);
    else if (!bf_keeps_shape(&runtime->geometry.blocks[block]))
        job->output = workspace->values[job->output == workspace->values[0]];
}

/* The last norm is affine, so it may follow the pooling. */
static void pool_features(bf_runtime *runtime, bf_map map) {
    bf_collect_moments(runtime, BF_OUTPUT_MOMENTS, map, runtime->pooled, NULL);
    memcpy(runtime->features, runtime->pooled, (size_t)map.channels * sizeof(float));
    runtime->kernels->apply_norm(runtime->features, 1, map.channels,
                                 bf_folded(runtime, runtime->geometry.norm_count - 1));
}

void bf_run_binary_body(bf_runtime *runtime, const uint8_t *image, int observed_norms, const bf_trace *trace) {
    const bf_geometry *geometry = &runtime->geometry;
    layer_job job = {
        .runtime = runtime,
        .trace = trace,
        .observed_norms = observed_norms,
        .map = geometry->stem.out,
        .image = image,
        .levels = bf_measure_levels(geometry->stem.in, image),
        .output = runtime->workspace.values[0],
    };
    if (runtime->overrides.route)
        compute_routed_stem(runtime, job);
    else
        compute_layer(runtime, &job);
    for (int block = 0; block < geometry->block_count; block++) {
        job.layer = 1 + block;
        job.map = geometry->blocks[block].out;
        place_output(runtime, block, &job);
        compute_layer(runtime, &job);
    }
    pool_features(runtime, job.map);
}
