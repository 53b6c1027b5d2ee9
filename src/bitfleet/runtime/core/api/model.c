/* Validates a model file. Nothing later needs to distrust it. */
#include "int8/int8_body.h"
#include "model/files.h"

#include <string.h>

enum { FIXED_BYTES = offsetof(bf_shape, blocks), LATER_FIELDS = offsetof(bf_shape, is_version_1) };

static uint32_t version_of(const uint8_t *file) {
    bf_envelope envelope;
    memcpy(&envelope, file, sizeof envelope);
    return envelope.version;
}

static uint32_t preface_bytes(const uint8_t *file) { return version_of(file) < 3 ? 0 : BF_PREFACE_BYTES; }

void bf_write_header(void *file, const bf_shape *shape, uint32_t fingerprint) {
    uint8_t *to = (uint8_t *)file + BF_ENVELOPE_BYTES;
    memcpy(to, &fingerprint, sizeof fingerprint);
    memcpy(to + sizeof fingerprint, (const uint8_t *)shape + LATER_FIELDS,
           BF_PREFACE_BYTES - sizeof(uint32_t));
    memcpy(to + BF_PREFACE_BYTES, shape, FIXED_BYTES + shape->block_count * sizeof(bf_block_shape));
}

static bf_status read_shape(const uint8_t *file, size_t file_bytes, bf_shape *shape) {
    size_t start = BF_ENVELOPE_BYTES + preface_bytes(file);
    memset(shape, 0, sizeof *shape);
    if (file_bytes < start + FIXED_BYTES) return BF_WRONG_LENGTH;
    memcpy(shape, file + start, FIXED_BYTES);
    if (shape->block_count > BF_MAX_BLOCKS) return BF_BAD_SHAPE;
    size_t blocks = shape->block_count * sizeof(bf_block_shape);
    if (file_bytes < start + FIXED_BYTES + blocks) return BF_WRONG_LENGTH;
    memcpy(shape->blocks, file + start + FIXED_BYTES, blocks);
    shape->is_version_1 = version_of(file) == 1;
    if (preface_bytes(file))
        memcpy((uint8_t *)shape + LATER_FIELDS, file + BF_ENVELOPE_BYTES + sizeof(uint32_t),
               BF_PREFACE_BYTES - sizeof(uint32_t));
    return BF_OK;
}

/* The layout is that of this file, whose tensors lie earlier if it has no preface. */
static bf_status measure_file(const uint8_t *file, size_t file_bytes, bf_shape *shape,
                              bf_geometry *geometry) {
    bf_status status = read_shape(file, file_bytes, shape);
    if (status == BF_OK) status = bf_measure_shape(shape, geometry);
    if (status != BF_OK) return status;
    uint32_t offsets[sizeof(bf_layout) / sizeof(uint32_t)];
    memcpy(offsets, &geometry->layout, sizeof offsets);
    for (size_t i = 0; i < sizeof offsets / sizeof *offsets; i++)
        offsets[i] -= BF_PREFACE_BYTES - preface_bytes(file);
    memcpy(&geometry->layout, offsets, sizeof offsets);
    if (geometry->layout.text > file_bytes) return BF_WRONG_LENGTH;
    if (shape->body != BF_BODY_INT8) return BF_OK;
    return (uintptr_t)file % sizeof(float) ? BF_MISALIGNED
                                           : bf_measure_int8_body(file + geometry->layout.body, shape);
}

const char *bf_find_label(const char *text, size_t text_bytes, uint32_t index) {
    for (const char *end = text + text_bytes; text < end; index--) {
        const char *terminator = memchr(text, 0, (size_t)(end - text));
        if (!terminator) break;
        if (index == 0) return text;
        text = terminator + 1;
    }
    return NULL;
}

static int values_are_valid(const uint8_t *file, size_t file_bytes, const bf_geometry *geometry) {
    const bf_layout *at = &geometry->layout;
    size_t text_bytes = file_bytes - at->text;
    return bf_all_finite(file + at->stem_weights, (at->body - at->stem_weights) / sizeof(float)) &&
           bf_none_negative(file + at->variance, (at->body - at->variance) / sizeof(float)) &&
           (text_bytes == 0 ||
            bf_find_label((const char *)file + at->text, text_bytes, (uint32_t)geometry->classes - 1));
}

bf_status bf_check_model(const void *model, size_t model_bytes, bf_shape *shape, bf_geometry *geometry,
                         uint32_t *fingerprint) {
    const uint8_t *file = model;
    uint32_t checksum;
    bf_status status = bf_open_envelope(file, model_bytes, BF_MODEL_MAGIC, BF_MODEL_VERSION, &checksum);
    if (status != BF_OK) return status;
    if ((uintptr_t)model % sizeof(float) != 0) return BF_MISALIGNED;

    status = measure_file(file, model_bytes, shape, geometry);
    /* A damaged header is reported as damage, whatever else it spoils. */
    size_t text = status == BF_OK ? geometry->layout.text : model_bytes;
    *fingerprint = bf_checksum(0, file + BF_ENVELOPE_BYTES, text - BF_ENVELOPE_BYTES);
    if (bf_checksum(*fingerprint, file + text, model_bytes - text) != checksum) return BF_WRONG_CHECKSUM;
    if (status != BF_OK) return status;
    if (preface_bytes(file)) memcpy(fingerprint, file + BF_ENVELOPE_BYTES, sizeof *fingerprint);
    if (shape->body == BF_BODY_INT8 &&
        !bf_int8_values_are_valid((const uint32_t *)(file + geometry->layout.body)))
        return BF_BAD_VALUE;
    if (!values_are_valid(file, model_bytes, geometry)) return BF_BAD_VALUE;
    return bf_logits_stay_finite(file, shape, geometry) ? BF_OK : BF_BAD_VALUE;
}

bf_status bf_read_shape(const void *model, size_t model_bytes, bf_shape *shape) {
    if (!model || !shape) return BF_BAD_ARGUMENT;
    uint32_t checksum;
    bf_status status = bf_open_envelope(model, model_bytes, BF_MODEL_MAGIC, BF_MODEL_VERSION, &checksum);
    if (status != BF_OK) return status;
    bf_geometry geometry;
    if (measure_file(model, model_bytes, shape, &geometry) == BF_OK) return BF_OK;
    /* The full check can tell damage from a shape beyond the limits. It shares `geometry`, to spare the stack. */
    return bf_check_model(model, model_bytes, shape, &geometry, &checksum);
}

bf_status bf_read_model(const void *model, size_t model_bytes, bf_shape *shape) {
    if (!model || !shape) return BF_BAD_ARGUMENT;
    bf_geometry geometry;
    uint32_t fingerprint;
    return bf_check_model(model, model_bytes, shape, &geometry, &fingerprint);
}
