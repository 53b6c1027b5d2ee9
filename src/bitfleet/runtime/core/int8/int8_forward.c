/* One image through an int8 body, a step at a time, with each tap's correction folded in before rounding. */
#include "int8/int8_body.h"

#include <math.h>
#include <string.h>

/* The stride is odd, so that it keeps step with neither JPEG's blocks nor a sensor's colour pattern. */
enum { SAMPLED_FROM_SIDE = 36, SAMPLING_STRIDE = 3 };

#define LARGEST_FEATURE 1e6f /* which api/bounds.c counts on */

typedef struct pass {
    bf_runtime *runtime;
    const uint8_t *image;
    uint8_t *prepared; /* of the next step */
} pass;

static bf_filters next_filters(const bf_int8_step *step, uint8_t **prepared) {
    bf_filters filters = {step->layer, step->in, NULL, *prepared};
    if (step->layer->kind > BF_DEPTHWISE) return filters;
    filters.weights =
        (const int8_t *)bf_layer_data(step->layers, step->layer) + BF_FILTER_PREFIX * step->layer->channels;
    if (*prepared) *prepared += (size_t)bf_prepared_filter_bytes(step->layer, step->in);
    return filters;
}

void bf_prepare_int8_body(bf_runtime *runtime) {
    const uint32_t *file = runtime->model.body;
    runtime->int8.kernels = bf_find_int8_kernels(runtime->config.kernels);
    uint8_t *prepared = runtime->int8.kernels->prepare ? runtime->int8.prepared : NULL;
    for (const bf_layer *layer = bf_first_step(file); prepared && layer < bf_head_layer(file);) {
        bf_int8_step step = bf_step_at(bf_layers(file), layer);
        bf_filters filters = next_filters(&step, &prepared);
        if (filters.weights) runtime->int8.kernels->prepare(&filters);
        layer = step.out + 1;
    }
}

/* ---- Folding ---- */

static void start_requantiser(const bf_int8_step *step, const bf_requantiser *with) {
    bf_sum_units(step, with->scale, with->offset);
    for (int c = 0; step->shortcut && c < with->channels; c++)
        with->shortcut_scale[c] = step->shortcut->scale;
}

static void fold_correction(const bf_requantiser *with, bf_correction correction) {
    for (int c = 0; c < with->channels; c++) {
        with->scale[c] *= correction.scale[c];
        with->offset[c] = with->offset[c] * correction.scale[c] + correction.shift[c];
        if (with->shortcut_scale) with->shortcut_scale[c] *= correction.scale[c];
    }
}

/* Results are in units of `unit`, plus `lift`. A half in that turns truncation into rounding. */
static void fold_activation(const bf_int8_step *step, bf_requantiser *with, float unit, float lift) {
    const bf_layer *activation = step->activation;
    const int kind = activation ? activation->kind : BF_LAYER_KINDS, channels = with->channels;
    float to_levels = 1 / unit, gain = to_levels, intercept = 0, low = -INFINITY, high = INFINITY;
    if (kind == BF_CLIP) low = activation->numbers[0], high = activation->numbers[1];
    if (kind == BF_HARD_SIGMOID)
        gain *= activation->numbers[0], intercept = activation->numbers[1], low = 0, high = 1;
    if (kind == BF_HARD_SWISH) {
        const uint16_t *slopes = bf_layer_data(step->layers, activation);
        for (int c = 0; c < channels; c++) with->gate_slope[c] = bf_from_half(slopes[c]) * unit;
    }
    with->swish_lift = lift;
    with->low = low * to_levels + lift;
    with->high = high * to_levels + lift;
    intercept = with->gate_slope ? 0 : intercept * to_levels + lift;
    float *restrict scale = with->scale, *restrict offset = with->offset,
                    *restrict added = with->shortcut_scale;
    for (int c = 0; c < channels; c++) scale[c] *= gain, offset[c] = offset[c] * gain + intercept;
    for (int c = 0; added && c < channels; c++) added[c] *= gain;
}

static void wrap_channels(float *values, int channels) {
    for (int at = 0; values && at < BF_CHANNEL_WRAP; at += channels)
        memcpy(values + channels + at, values,
               sizeof(float) * (size_t)bf_min(channels, BF_CHANNEL_WRAP - at));
}

static int is_last(const pass *run, const bf_int8_job *job) {
    return job->step.out + 1 == bf_head_layer(run->runtime->model.body);
}

static void fold(const pass *run, bf_int8_job *job) {
    const bf_int8_step *step = &job->step;
    bf_requantiser *with = &job->to_levels;
    start_requantiser(step, with);
    if (step->tap >= 0) fold_correction(with, bf_tap_correction(run->runtime, (uint32_t)step->tap));
    if (is_last(run, job)) {
        fold_activation(step, with, 1, 0);
        with->low = bf_bounded(with->low, -LARGEST_FEATURE, LARGEST_FEATURE);
        with->high = bf_bounded(with->high, with->low, LARGEST_FEATURE);
        return;
    }
    fold_activation(step, with, step->out->scale, step->out->zero + 0.5f);
    with->low = bf_bounded(with->low, 0, BF_TOP_LEVEL);
    with->high = bf_bounded(with->high, with->low, BF_TOP_LEVEL);
    if (!job->kernels->prepare) return;
    wrap_channels(with->scale, with->channels);
    wrap_channels(with->offset, with->channels);
    wrap_channels(with->shortcut_scale, with->channels);
    wrap_channels(with->gate_slope, with->channels);
}

/* ---- Strips ---- */

/* Moments are taken about the first pixel, so that rounding leaves the small variance of a faint picture. */
static void centre_on(const bf_int8_job *job, bf_strip pixel) {
    const int channels = job->to_values.channels;
    float *centre = job->moments + 2 * channels;
    memset(job->moments, 0, 2 * sizeof(float) * (size_t)channels);
    job->kernels->add_moments(&job->to_values, pixel, 1, job->moments);
    for (int c = 0; c < channels; c++) job->to_values.offset[c] -= centre[c] = job->moments[c];
    memset(job->moments, 0, 2 * sizeof(float) * (size_t)channels);
}

static void measure_strip(bf_int8_job *job, bf_strip strip, int first_pixel) {
    const int width = job->step.layer->width, channels = job->step.layer->channels, stride = job->sampling;
    if (first_pixel == 0) centre_on(job, (bf_strip){strip.sums, strip.shortcut, 1});
    for (int done = 0, count; done < strip.pixels; done += count) {
        int y = (first_pixel + done) / width, x = (first_pixel + done) % width,
            skipped = (stride - x % stride) % stride;
        count = bf_min(strip.pixels - done, width - x);
        if (y % stride || skipped >= count) continue;
        ptrdiff_t at = (ptrdiff_t)(done + skipped) * channels;
        bf_strip part = {strip.sums + at, strip.shortcut ? strip.shortcut + at : NULL, count - skipped};
        job->kernels->add_moments(&job->to_values, part, stride, job->moments);
        job->measured += (part.pixels + stride - 1) / stride;
    }
}

/* Rows `first` to `end` - 1 go to `levels`, or nowhere. Rows of a streamed tensor come one at a time. */
static void compute_rows(const pass *run, bf_int8_job *job, int first, int end, uint8_t *levels) {
    const bf_layer *layer = job->step.layer, *shortcut = job->step.shortcut;
    const size_t channels = layer->channels;
    bf_strip strip = {job->sums, NULL, 0};
    for (int pixel = first * layer->width; pixel < end * layer->width; pixel += strip.pixels) {
        int left = end * layer->width - pixel;
        strip.pixels = left <= job->most_pixels ? left : job->strip_pixels;
        if (layer->kind == BF_DENSE)
            bf_dense_sums(job, pixel, strip.pixels);
        else
            bf_row_sums(job, pixel / layer->width);
        if (shortcut) strip.shortcut = bf_tensor_row(job, shortcut, 0) + (size_t)pixel * channels;
        if (job->moments) measure_strip(job, strip, pixel);
        if (!levels) continue;
        if (is_last(run, job))
            for (size_t c = 0; c < channels; c++)
                run->runtime->features[c] =
                    bf_requantised(&job->to_levels, (int)c, strip.sums[c],
                                   shortcut ? strip.shortcut + c : NULL, job->to_levels.gate_slope != NULL);
        else
            job->kernels->requantise(&job->to_levels, strip,
                                     levels + (size_t)(pixel - first * layer->width) * channels);
    }
}

static void store_rows(const pass *run, bf_int8_job *job, int first, int end) {
    const bf_layer *out = job->step.out;
    compute_rows(run, job, first, end,
                 job->work + out->place + (size_t)(first % out->rows_held) * bf_row_bytes(out));
}

/* ---- Steps ---- */

static void observe(const pass *run, bf_int8_job *job) {
    const int channels = job->step.layer->channels;
    if (!job->moments) return;
    float *mean = job->moments, *variance = mean + channels, *centre = variance + channels;
    for (int c = 0; c < channels; c++) {
        float offset = mean[c] / (float)job->measured;
        variance[c] = variance[c] / (float)job->measured - offset * offset;
        mean[c] = centre[c] + offset;
    }
    bf_observe_tap(run->runtime, (uint32_t)job->step.tap, mean, variance);
    job->moments = NULL;
}

/* The first tap decides every correction, its own too, so its sample is computed in a pass before. */
static void observe_stem(const pass *run, bf_int8_job *job) {
    const bf_layer *whole = job->step.layer;
    bf_layer sample = *whole;
    if (job->windows && !job->step.shortcut) {
        sample.height = (uint16_t)((sample.height - 1) / job->sampling + 1);
        sample.width = (uint16_t)((sample.width - 1) / job->sampling + 1);
        for (int axis = 0; axis < 2; axis++)
            sample.strides[axis] = (uint8_t)(sample.strides[axis] * job->sampling);
        job->sampling = 1;
    }
    job->step.layer = &sample;
    compute_rows(run, job, 0, sample.height, NULL);
    job->step.layer = whole;
    observe(run, job);
}

/* Vector kernels read beyond a tensor, so they get the caller's image only as a dense layer's windows. */
static int reads_image_in_place(const bf_int8_step *step) {
    const bf_layer *layer = step->layer;
    return (step->shortcut && step->shortcut->kind == BF_IMAGE) ||
           (layer->kind != BF_DENSE && step->in->kind == BF_IMAGE) ||
           (layer->kind == BF_MULTIPLY && step->layers[layer->inputs[1]].kind == BF_IMAGE);
}

/* Returns where its scratch ends. */
static uint64_t start_job(pass *run, bf_int8_job *job, const bf_layer *layer, uint64_t scratch) {
    const bf_int8_body *body = &run->runtime->int8;
    const bf_int8_step *step = &job->step;
    job->step = bf_step_at(bf_layers(run->runtime->model.body), layer);
    job->kernels = reads_image_in_place(step) ? &bf_int8_scalar : body->kernels;
    job->image = run->image;
    job->work = body->work;
    job->filters = next_filters(step, &run->prepared);
    scratch = bf_lay_out_job(job, scratch, body->prepared != NULL);
    if (job->padding) memset(job->padding, step->in->zero, bf_row_bytes(step->in));
    if (job->moments) {
        start_requantiser(step, &job->to_values);
        job->sampling = bf_min(layer->height, layer->width) < SAMPLED_FROM_SIDE ? 1 : SAMPLING_STRIDE;
        job->measured = 0;
    }
    if (step->tap == 0) observe_stem(run, job);
    fold(run, job);
    return scratch;
}

/* The maker stays just far enough ahead of the reader that its tensor never exists whole. */
static void stream(const pass *run, bf_int8_job *maker, bf_int8_job *reader) {
    const bf_layer *layer = reader->step.layer;
    const int height = maker->step.out->height;
    int made = 0;
    for (int y = 0; y < layer->height; y++) {
        for (int needed = bf_window_start(layer, 0, y) + bf_window_span(layer, 0);
             made < bf_min(needed, height); made++)
            store_rows(run, maker, made, made + 1);
        store_rows(run, reader, y, y + 1);
    }
    if (maker->moments) compute_rows(run, maker, made, height, NULL);
}

static void run_steps(bf_runtime *runtime, const uint8_t *image, bf_clock clock, void *context,
                      uint64_t *ticks) {
    const uint32_t *file = runtime->model.body;
    pass run = {runtime, image, runtime->int8.prepared};
    bf_int8_job jobs[2], *job;
    for (const bf_layer *layer = bf_first_step(file); layer < bf_head_layer(file);
         layer = job->step.out + 1) {
        uint64_t start = clock ? clock(context) : 0,
                 scratch = start_job(&run, job = jobs, layer, layer->scratch);
        if (bf_is_streamed(job->step.out)) {
            start_job(&run, ++job, jobs->step.out + 1, scratch);
            stream(&run, jobs, job);
            observe(&run, jobs);
        } else {
            store_rows(&run, job, 0, layer->height);
        }
        observe(&run, job);
        if (clock) ticks[layer - bf_layers(file)] += clock(context) - start;
    }
}

void bf_run_int8_body(bf_runtime *runtime, const uint8_t *image) {
    run_steps(runtime, image, NULL, NULL, NULL);
}

bf_status bf_time_int8_layers(bf_runtime *runtime, const uint8_t *image, bf_clock clock, void *context,
                              uint64_t *ticks) {
    if (!runtime || !image || !clock || !ticks || runtime->shape->body != BF_BODY_INT8)
        return BF_BAD_ARGUMENT;
    run_steps(runtime, image, clock, context, ticks);
    return BF_OK;
}
