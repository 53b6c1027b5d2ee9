/* An int8 body as its file has it, and the steps in which it is computed. See docs/file-formats.md.
 * ordinary/int8_reference.py defines every result to the bit. */
#ifndef BITFLEET_INT8_LAYERS_H
#define BITFLEET_INT8_LAYERS_H

#include "model/portable.h"

#include <string.h>

typedef enum bf_layer_kind {
    BF_IMAGE,
    BF_DENSE,
    BF_DEPTHWISE,
    BF_AFFINE,
    BF_ADD,
    BF_MULTIPLY,
    BF_CONCATENATE,
    BF_GATHER,
    BF_MAX_POOL,
    BF_AVERAGE_POOL,
    BF_GLOBAL_MEAN,
    BF_SIGMOID,
    BF_CLIP, /* this and all later ones can end a step */
    BF_HARD_SIGMOID,
    BF_HARD_SWISH,
    BF_LAYER_KINDS
} bf_layer_kind;

enum { BF_TOP_LEVEL = 255, BF_LEVEL_FRACTIONS = 64, BF_MOST_INPUTS = 4, BF_MOST_WINDOW_SIDE = 15 };
enum { BF_FILTER_PREFIX = 6 }; /* a convolution's data: all biases, all scales, and then the weights */

/* A layer and the tensor that it makes, which is [height][width][channels]. Pairs are rows, then columns.
 * A body starts with the number of layers, of which the last is the head. */
typedef struct bf_layer {
    uint8_t kind, joins; /* 1: it is part of the step of the layer before */
    uint8_t tap;         /* counted from 1 */
    uint8_t zero;
    float scale; /* value = scale * (level - zero) */
    uint16_t height, width, channels;
    uint16_t rows_held; /* 0 inside a step. Fewer than all: the next step asks for each when it needs it. */
    uint16_t inputs[BF_MOST_INPUTS];
    uint8_t input_count, unused, kernel[2], strides[2], dilations[2], pads[4];
    float numbers[2];
    uint32_t data;    /* in the body */
    uint32_t place;   /* of the tensor, in the working memory */
    uint32_t scratch; /* all working memory from here on is free during the layer's step */
} bf_layer;

/* One layer's integer sums, then perhaps a shortcut and an activation, and then one rounding. */
typedef struct bf_int8_step {
    const bf_layer *layers, *layer, *in, *out, *shortcut, *activation;
    int tap; /* -1: none */
} bf_int8_step;

static inline uint32_t bf_layer_count(const uint32_t *body) { return body[0]; }
static inline const bf_layer *bf_layers(const uint32_t *body) { return (const bf_layer *)(body + 1); }
static inline const bf_layer *bf_head_layer(const uint32_t *body) {
    return bf_layers(body) + bf_layer_count(body) - 1;
}
/* The second layer may be the image again, with another zero. */
static inline const bf_layer *bf_first_step(const uint32_t *body) {
    return bf_layers(body) + (bf_layers(body)[1].kind == BF_IMAGE ? 2 : 1);
}

static inline bf_int8_step bf_step_at(const bf_layer *layers, const bf_layer *layer) {
    bf_int8_step step = {layers, layer, layers + layer->inputs[0], layer, NULL, NULL, layer->tap - 1};
    if (layer->kind == BF_ADD) step.shortcut = layers + layer->inputs[1];
    while (step.out[1].joins) {
        const bf_layer *next = ++step.out;
        if (next->tap) step.tap = next->tap - 1;
        if (next->kind == BF_ADD)
            step.shortcut = layers + next->inputs[layers + next->inputs[0] == next - 1];
        else
            step.activation = next;
    }
    return step;
}

static inline const void *bf_layer_data(const bf_layer *layers, const bf_layer *layer) {
    return (const uint8_t *)layers - sizeof(uint32_t) + layer->data;
}
/* Scales and gate slopes are the upper halves of floats. */
BF_ALWAYS_INLINE float bf_from_half(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
static inline size_t bf_row_bytes(const bf_layer *tensor) { return (size_t)tensor->width * tensor->channels; }
static inline int bf_is_streamed(const bf_layer *tensor) { return tensor->rows_held < tensor->height; }
/* The number of weights in one filter. */
static inline int bf_filter_depth(const bf_layer *layer, const bf_layer *in) {
    return layer->kernel[0] * layer->kernel[1] * (layer->kind == BF_DENSE ? in->channels : 1);
}
static inline int bf_window_span(const bf_layer *layer, int axis) {
    return (layer->kernel[axis] - 1) * layer->dilations[axis] + 1;
}
/* The input row or column where an output's window starts. */
static inline int bf_window_start(const bf_layer *layer, int axis, int output) {
    return output * layer->strides[axis] - layer->pads[axis];
}

#endif
