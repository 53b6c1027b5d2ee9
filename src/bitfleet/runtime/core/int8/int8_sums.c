/* Each kind of layer as exact integer sums, and what a unit of them is worth. */
#include "int8/int8_body.h"

#include <string.h>

enum { COPY_BYTES = 16, LONG_COPY_BYTES = 96 };

BF_ALWAYS_INLINE void copy_pieces(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from,
                                  ptrdiff_t from_stride, const size_t bytes, int count) {
    for (; count >= 4; count -= 4)
        BF_EACH(run, 4) memcpy(to, from, bytes), to += to_stride, from += from_stride;
    for (; count > 0; count--) memcpy(to, from, bytes), to += to_stride, from += from_stride;
}

/* Copies in pieces of fixed sizes, which is much quicker for a stem's nine bytes, and reads and writes
 * further. */
static void copy_runs(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from, ptrdiff_t from_stride, int bytes,
                      int count) {
    int at = 0;
    for (; at + LONG_COPY_BYTES <= bytes; at += LONG_COPY_BYTES)
        copy_pieces(to + at, to_stride, from + at, from_stride, LONG_COPY_BYTES, count);
    for (; at < bytes; at += COPY_BYTES)
        copy_pieces(to + at, to_stride, from + at, from_stride, COPY_BYTES, count);
}

/* One row of the windows of outputs `first` to `end` - 1, from one input row, which is NULL in the padding.
 */
static void copy_with_care(const bf_int8_job *job, const uint8_t *row, int first, int end, uint8_t *to) {
    const bf_layer *layer = job->step.layer, *in = job->step.in;
    const int channels = in->channels;
    for (int x = first; x < end; x++, to += job->window_stride) {
        for (int place = 0; place < layer->kernel[1]; place++) {
            int column = bf_window_start(layer, 1, x) + place * layer->dilations[1];
            if (row && column >= 0 && column < in->width)
                memcpy(to + place * channels, row + column * channels, (size_t)channels);
            else
                memset(to + place * channels, in->zero, (size_t)channels);
        }
    }
}

static void gather_windows(const bf_int8_job *job, int y, int first, int end, uint8_t *to) {
    const bf_layer *layer = job->step.layer, *in = job->step.in;
    const int stride = layer->strides[1], run = layer->kernel[1] * in->channels;
    const int spare = in->width + layer->pads[1] - layer->kernel[1];
    const int inside = bf_min(end, bf_max(first, (layer->pads[1] + stride - 1) / stride));
    const int outside =
        spare < 0 || layer->dilations[1] > 1 ? inside : bf_max(inside, bf_min(end, spare / stride + 1));
    for (int place = 0; place < layer->kernel[0]; place++, to += run) {
        int in_y = bf_window_start(layer, 0, y) + place * layer->dilations[0];
        const uint8_t *row = in_y >= 0 && in_y < in->height ? bf_tensor_row(job, in, in_y) : NULL;
        int quick_end = row ? outside : inside;
        while (quick_end > inside &&
               in->kind == BF_IMAGE && /* nothing may be read beyond the caller's image */
               (size_t)(bf_window_start(layer, 1, quick_end - 1) * in->channels + run + COPY_BYTES) >
                   (size_t)(in->height - in_y) * bf_row_bytes(in))
            quick_end--;
        copy_with_care(job, row, first, inside, to);
        if (quick_end > inside)
            copy_runs(to + (inside - first) * job->window_stride, job->window_stride,
                      row + bf_window_start(layer, 1, inside) * in->channels, stride * in->channels, run,
                      quick_end - inside);
        copy_with_care(job, row, quick_end, end, to + (quick_end - first) * job->window_stride);
    }
}

void bf_dense_sums(const bf_int8_job *job, int first_pixel, int pixels) {
    const int width = job->step.layer->width;
    bf_dense strip = {job->windows, job->window_stride, pixels, job->widened};
    if (!job->windows)
        strip.windows = bf_tensor_row(job, job->step.in, 0) + (size_t)first_pixel * (size_t)strip.stride;
    for (int done = 0, count; job->windows && done < pixels; done += count) {
        int y = (first_pixel + done) / width, x = (first_pixel + done) % width;
        count = bf_min(pixels - done, width - x);
        gather_windows(job, y, x, x + count, job->windows + done * job->window_stride);
    }
    job->kernels->dense(&job->filters, &strip, job->sums);
}

static void pool(const bf_int8_step *step, const bf_window_rows *window, int32_t *restrict sums) {
    const bf_layer *layer = step->layer;
    const int channels = layer->channels, zero = step->in->zero, is_max = layer->kind == BF_MAX_POOL;
    for (int x = 0; x < layer->width; x++, sums += channels) {
        int count = 0;
        for (int c = 0; c < channels; c++) sums[c] = is_max ? -zero : 0;
        for (int place = 0; place < layer->kernel[0] * layer->kernel[1]; place++) {
            const uint8_t *restrict levels = bf_window_pixel(layer, step->in, window, x, place);
            count += levels != NULL;
            for (int c = 0; levels && c < channels; c++)
                sums[c] = is_max ? bf_max(sums[c], levels[c] - zero) : sums[c] + levels[c] - zero;
        }
        for (int c = 0; !is_max && count && c < channels; c++) sums[c] = sums[c] * BF_LEVEL_FRACTIONS / count;
    }
}

static void windowed_sums(const bf_int8_job *job, int y) {
    const bf_layer *layer = job->step.layer, *in = job->step.in;
    bf_window_rows window;
    window.padding = job->padding;
    for (int place = 0; place < layer->kernel[0]; place++) {
        int in_y = bf_window_start(layer, 0, y) + place * layer->dilations[0];
        window.rows[place] = in_y >= 0 && in_y < in->height ? bf_tensor_row(job, in, in_y) : job->padding;
    }
    if (layer->kind == BF_DEPTHWISE)
        job->kernels->depthwise(&job->filters, &window, job->sums);
    else
        pool(&job->step, &window, job->sums);
}

/* All of a layer's inputs, side by side. */
static void centre_inputs(const bf_int8_job *job, int y, int count) {
    const bf_layer *layer = job->step.layer;
    for (int index = 0, first = 0; index < count; index++) {
        const bf_layer *in = job->step.layers + layer->inputs[index];
        const uint8_t *restrict levels = bf_tensor_row(job, in, y);
        const int channels = in->channels, zero = in->zero;
        for (int x = 0; x < layer->width; x++, levels += channels) {
            int32_t *restrict sums = job->sums + x * layer->channels + first;
            for (int c = 0; c < channels; c++) sums[c] = levels[c] - zero;
        }
        first += channels;
    }
}

void bf_row_sums(const bf_int8_job *job, int y) {
    const bf_layer *layer = job->step.layer, *in = job->step.in, *other = job->step.layers + layer->inputs[1];
    const void *data = bf_layer_data(job->step.layers, layer);
    const int channels = layer->channels, values = layer->width * channels;
    const uint8_t *levels = bf_tensor_row(job, in, y);
    int32_t *sums = job->sums;
    switch (layer->kind) {
    case BF_DEPTHWISE:
    case BF_MAX_POOL:
    case BF_AVERAGE_POOL: windowed_sums(job, y); break;
    case BF_AFFINE:
    case BF_ADD: centre_inputs(job, y, 1); break;
    case BF_CONCATENATE: centre_inputs(job, y, layer->input_count); break;
    case BF_MULTIPLY:
        job->kernels->multiply(levels, in->zero, bf_tensor_row(job, other, y), other->zero,
                               other->width * channels, layer->width / other->width, sums);
        break;
    case BF_GATHER:
        for (int x = 0; x < layer->width; x++, levels += in->channels)
            for (int c = 0; c < channels; c++) *sums++ = levels[((const uint16_t *)data)[c]] - in->zero;
        break;
    case BF_GLOBAL_MEAN:
        job->kernels->add_levels(levels, in->zero, in->height * in->width, channels, sums);
        break;
    default: /* an activation by itself */
        for (int i = 0; i < values; i++) sums[i] = ((const int16_t *)data)[levels[i]];
    }
}

static float unit_of(const bf_int8_step *step) {
    const bf_layer *layer = step->layer, *in = step->in;
    if (layer->kind == BF_MULTIPLY) return in->scale * step->layers[layer->inputs[1]].scale;
    if (layer->kind == BF_GLOBAL_MEAN) return in->scale / (float)(in->height * in->width);
    if (layer->kind == BF_AVERAGE_POOL) return in->scale / BF_LEVEL_FRACTIONS;
    return layer->kind >= BF_SIGMOID ? layer->scale / BF_LEVEL_FRACTIONS : in->scale;
}

void bf_sum_units(const bf_int8_step *step, float *restrict units, float *restrict biases) {
    const bf_layer *layer = step->layer;
    const int channels = layer->channels;
    const float unit = unit_of(step), *data = bf_layer_data(step->layers, layer);
    if (layer->kind <= BF_AFFINE) {
        const uint16_t *scales = (const uint16_t *)(data + channels);
        memcpy(biases, data, sizeof(float) * (size_t)channels);
        if (layer->kind == BF_AFFINE)
            for (int c = 0; c < channels; c++) units[c] = data[channels + c] * unit;
        else
            for (int c = 0; c < channels; c++) units[c] = bf_from_half(scales[c]) * unit;
        return;
    }
    for (int c = 0; c < channels; c++) units[c] = unit, biases[c] = 0;
    for (int index = 0; layer->kind == BF_CONCATENATE && index < layer->input_count; index++) {
        const bf_layer *in = step->layers + layer->inputs[index];
        for (int c = 0; c < in->channels; c++) *units++ = in->scale;
    }
}
