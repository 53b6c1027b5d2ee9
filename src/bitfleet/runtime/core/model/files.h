/* What model and state files share, and the checks on a model. */
#ifndef BITFLEET_FILES_H
#define BITFLEET_FILES_H

#include "model/geometry.h"

/* The first 16 bytes of either file. The checksum covers everything after them. */
typedef struct bf_envelope {
    uint32_t magic, version, file_bytes, checksum;
} bf_envelope;

/* Checks all of the envelope but the checksum, which it returns. Any version up to `version` passes. */
bf_status bf_open_envelope(const void *file, size_t file_bytes, uint32_t magic, uint32_t version,
                           uint32_t *checksum);
/* These read floats at any alignment. */
int bf_all_finite(const void *floats, size_t count);
int bf_none_negative(const void *floats, size_t count);
/* For a model file whose values are finite, and whose variances are not negative. */
int bf_logits_stay_finite(const uint8_t *file, const bf_shape *shape, const bf_geometry *geometry);

/* A file states its `fingerprint`. Before version 3, it is the checksum without labels and metadata. */
bf_status bf_check_model(const void *model, size_t model_bytes, bf_shape *shape, bf_geometry *geometry,
                         uint32_t *fingerprint);
const char *bf_find_label(const char *text, size_t text_bytes, uint32_t index);

#endif
