/* Validates an int8 body, and measures its memory. Nothing later needs to distrust it. */
#include "int8/int8_body.h"
#include "model/files.h"

#include <float.h>
#include <string.h>

enum { MOST_LAYERS = 4096, MOST_SIDE = 2048, MOST_CHANNELS = 8192, MOST_PRODUCTS = 1 << 16 };
enum { READ_SLACK = 8 }; /* the scalar kernels may read whole words */
enum { HALF_OF_INFINITY = 0x7F80 };

static int within(int value, int low, int high) { return value >= low && value <= high; }
static int same_map(const bf_layer *a, const bf_layer *b) {
    return a->height == b->height && a->width == b->width;
}
static int same_shape(const bf_layer *a, const bf_layer *b) {
    return same_map(a, b) && a->channels == b->channels;
}
static int is_pixel(const bf_layer *tensor) { return tensor->height == 1 && tensor->width == 1; }
static uint64_t end_of(const bf_layer *tensor) {
    return tensor->kind == BF_IMAGE ? 0 : tensor->place + (uint64_t)tensor->rows_held * bf_row_bytes(tensor);
}

static int window_fits(const bf_layer *layer, const bf_layer *in) {
    for (int axis = 0; axis < 2; axis++) {
        if (!within(layer->kernel[axis], 1, BF_MOST_WINDOW_SIDE) ||
            !within(layer->strides[axis], 1, BF_MOST_WINDOW_SIDE) ||
            !within(layer->dilations[axis], 1, BF_MOST_WINDOW_SIDE))
            return 0;
        int spare = (axis ? in->width : in->height) + layer->pads[axis] + layer->pads[axis + 2] -
                    bf_window_span(layer, axis);
        if (spare < 0 || spare / layer->strides[axis] + 1 != (axis ? layer->width : layer->height)) return 0;
    }
    return 1;
}

static int shapes_fit(const bf_layer *layers, const bf_layer *layer) {
    const bf_layer *in = layers + layer->inputs[0], *other = layers + layer->inputs[1];
    int count = layer->input_count, channels = 0;
    switch (layer->kind) {
    case BF_DENSE: return count == 1 && window_fits(layer, in) && bf_filter_depth(layer, in) <= MOST_PRODUCTS;
    case BF_DEPTHWISE:
    case BF_MAX_POOL:
    case BF_AVERAGE_POOL: return count == 1 && window_fits(layer, in) && layer->channels == in->channels;
    case BF_ADD: return count == 2 && same_shape(layer, in) && same_shape(layer, other);
    case BF_MULTIPLY:
        return count == 2 && same_shape(layer, in) && layer->channels == other->channels &&
               (same_map(layer, other) || is_pixel(other));
    case BF_CONCATENATE:
        for (int index = 0; index < count; index++) {
            if (!same_map(layer, layers + layer->inputs[index])) return 0;
            channels += layers[layer->inputs[index]].channels;
        }
        return channels == layer->channels;
    case BF_GATHER: return count == 1 && same_map(layer, in);
    case BF_GLOBAL_MEAN: return count == 1 && is_pixel(layer) && layer->channels == in->channels;
    case BF_CLIP: return count == 1 && same_shape(layer, in) && layer->numbers[0] <= layer->numbers[1];
    default: return count == 1 && same_shape(layer, in) && within(layer->kind, BF_AFFINE, BF_LAYER_KINDS - 1);
    }
}

static uint64_t data_bytes(const bf_layer *layers, const bf_layer *layer) {
    if (layer->kind == BF_IMAGE) return 0;
    const bf_layer *in = layers + layer->inputs[0];
    uint64_t channels = layer->channels;
    if (layer->kind <= BF_DEPTHWISE)
        return channels * (uint64_t)(BF_FILTER_PREFIX + bf_filter_depth(layer, in)) + 3;
    if (layer->kind == BF_AFFINE) return channels * 2 * sizeof(float);
    if (layer->kind == BF_GATHER || (layer->kind == BF_HARD_SWISH && layer->joins))
        return channels * sizeof(uint16_t);
    return layer->kind >= BF_SIGMOID && !layer->joins ? (BF_TOP_LEVEL + 1) * sizeof(int16_t) : 0;
}

static int layer_is_valid(const bf_layer *layers, const bf_layer *layer) {
    if (!within(layer->height, 1, MOST_SIDE) || !within(layer->width, 1, MOST_SIDE) ||
        !within(layer->channels, 1, MOST_CHANNELS) || layer->rows_held > layer->height ||
        !(layer->scale >= FLT_MIN && layer->scale <= FLT_MAX) || layer->input_count > BF_MOST_INPUTS)
        return 0;
    if (layer->kind == BF_IMAGE)
        return layer - layers < 2 && same_shape(layer, layers) && !bf_is_streamed(layer) && !layer->tap &&
               !layer->joins;
    for (int index = 0; index < BF_MOST_INPUTS; index++)
        if (layer->inputs[index] >= layer - layers) return 0;
    return shapes_fit(layers, layer);
}

/* A shortcut and then an activation, each reading the layer before, with at most one tap before the latter.
 */
static int joins_are_valid(const bf_int8_step *step) {
    int taps = step->layer->tap > 0, adds = step->layer->kind == BF_ADD;
    for (const bf_layer *next = step->layer + 1; next <= step->out; next++) {
        int is_add = next->kind == BF_ADD, before = (int)(next - step->layers) - 1;
        if (next[-1].rows_held || (next->inputs[0] != before && !(is_add && next->inputs[1] == before)))
            return 0;
        if (is_add ? adds++ || taps : next->kind < BF_CLIP || next != step->out || next->tap) return 0;
        taps += next->tap > 0;
    }
    return 1;
}

/* `maker` is the streamed tensor that the step must read, if there is one. */
static int step_is_valid(const bf_int8_step *step, const bf_layer *maker, uint32_t scratch) {
    const bf_layer *layer = step->layer;
    if (layer->joins || !joins_are_valid(step) || !step->out->rows_held || end_of(step->out) > scratch)
        return 0;
    if (maker && (step->in != maker || layer->kind > BF_DEPTHWISE || bf_is_streamed(step->out) ||
                  step->tap == 0 || maker->rows_held < bf_window_span(layer, 0)))
        return 0;
    for (int index = 0; index <= layer->input_count; index++) {
        const bf_layer *in =
            index < layer->input_count ? step->layers + layer->inputs[index] : step->shortcut;
        if (in && (in >= layer || end_of(in) > scratch || (bf_is_streamed(in) && (index > 0 || !maker))))
            return 0;
    }
    return 1;
}

static int ends_fit(const uint32_t *file, const bf_shape *shape) {
    const bf_layer *image = bf_layers(file), *head = bf_head_layer(file);
    return image->kind == BF_IMAGE && image->height == shape->height && image->width == shape->width &&
           image->channels == shape->channels && bf_first_step(file) < head && !head->joins &&
           is_pixel(head - 1) && head[-1].channels == shape->features;
}

static uint32_t tap_width(const bf_shape *shape, uint32_t tap) {
    return tap == 0 ? shape->stem_width : tap <= shape->block_count ? shape->blocks[tap - 1].width : 0;
}

bf_status bf_measure_int8_body(const void *body, bf_shape *shape) {
    const uint32_t *file = body;
    if (shape->body_bytes < sizeof *file || bf_layer_count(file) < 3 || bf_layer_count(file) > MOST_LAYERS ||
        sizeof *file + bf_layer_count(file) * sizeof(bf_layer) > shape->body_bytes || !ends_fit(file, shape))
        return BF_BAD_SHAPE;
    const bf_layer *layers = bf_layers(file), *head = bf_head_layer(file), *maker = NULL;
    for (const bf_layer *layer = layers; layer < head; layer++)
        if (!layer_is_valid(layers, layer) || layer->data % sizeof(float) ||
            layer->data + data_bytes(layers, layer) > shape->body_bytes)
            return BF_BAD_SHAPE;

    uint64_t most[2] = {0}, ends[2] = {0}, prepared = 0;
    uint32_t taps = 0, scratch = 0;
    bf_int8_job job = {0};
    for (const bf_layer *layer = bf_first_step(file); layer < head; layer = job.step.out + 1) {
        job.step = bf_step_at(layers, layer);
        if (!maker) ends[0] = ends[1] = scratch = layer->scratch;
        if (!step_is_valid(&job.step, maker, scratch) ||
            (job.step.tap >= 0 &&
             ((uint32_t)job.step.tap != taps || layer->channels != tap_width(shape, taps++))))
            return BF_BAD_SHAPE;
        for (int vectors = 0; vectors < 2; vectors++) {
            ends[vectors] = bf_lay_out_job(&job, ends[vectors], vectors);
            if (ends[vectors] + READ_SLACK > most[vectors]) most[vectors] = ends[vectors] + READ_SLACK;
        }
        prepared += bf_prepared_filter_bytes(layer, job.step.in);
        maker = bf_is_streamed(job.step.out) ? job.step.out : NULL;
    }
    if (taps != shape->prior_norm_count / 2) return BF_BAD_SHAPE;
    if (most[1] + prepared > BF_MAX_BYTES) return BF_TOO_LARGE;
    shape->int8 = (bf_int8_bytes){(uint32_t)most[0], (uint32_t)most[1], (uint32_t)prepared};
    return BF_OK;
}

static int all_below(const uint16_t *numbers, size_t count, int limit) {
    for (size_t i = 0; i < count; i++)
        if (numbers[i] >= limit) return 0;
    return 1;
}

int bf_int8_values_are_valid(const uint32_t *file) {
    const bf_layer *layers = bf_layers(file);
    for (const bf_layer *layer = bf_first_step(file); layer < bf_head_layer(file); layer++) {
        if (layer->kind == BF_HARD_SIGMOID && !bf_all_finite(layer->numbers, 2)) return 0;
        const uint16_t *data = bf_layer_data(layers, layer);
        const size_t channels = layer->channels;
        if (layer->kind <= BF_AFFINE &&
            !bf_all_finite(data, layer->kind == BF_AFFINE ? 2 * channels : channels))
            return 0;
        if (layer->kind <= BF_DEPTHWISE && !all_below(data + 2 * channels, channels, HALF_OF_INFINITY))
            return 0;
        if (layer->kind == BF_HARD_SWISH && layer->joins && !all_below(data, channels, HALF_OF_INFINITY))
            return 0;
        if (layer->kind == BF_GATHER && !all_below(data, channels, layers[layer->inputs[0]].channels))
            return 0;
    }
    return 1;
}
