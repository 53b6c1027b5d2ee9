/* Resetting, saving and loading what a method has learned. None of it depends on the kernels. */
#include "files.h"
#include "method.h"

#include <string.h>

/* After the envelope; the parts follow in the order the method reserved them. */
typedef struct state_header {
    uint32_t fingerprint; /* of the model */
    uint32_t layout;      /* checksum of the parts' sizes and kinds */
    char method[16];
    uint32_t settings_bytes;
    bf_settings settings;
} state_header;

enum { PARTS_START = BF_ENVELOPE_BYTES + sizeof(state_header) };

static void restore(bf_runtime *runtime) {
    if (runtime->method->restore) runtime->method->restore(runtime);
    bf_fold_norms(runtime, 0, runtime->geometry.norm_count);
}

void bf_reset(bf_runtime *runtime) {
    for (int i = 0; i < runtime->state_part_count; i++)
        memset(runtime->arena + runtime->state_parts[i].offset, 0, runtime->state_parts[i].bytes);
    if (runtime->method->reset) runtime->method->reset(runtime);
    restore(runtime);
}

size_t bf_state_bytes(const bf_runtime *runtime) {
    size_t bytes = PARTS_START;
    for (int i = 0; i < runtime->state_part_count; i++) bytes += runtime->state_parts[i].bytes;
    return bytes;
}

static uint32_t layout_checksum(const bf_runtime *runtime) {
    uint32_t words[2 * BF_MAX_STATE_PARTS] = {0};
    for (int i = 0; i < runtime->state_part_count; i++) {
        words[2 * i] = runtime->state_parts[i].bytes;
        words[2 * i + 1] = runtime->state_parts[i].kind;
    }
    return bf_checksum(0, words, 2 * (size_t)runtime->state_part_count * sizeof(uint32_t));
}

bf_status bf_save_state(const bf_runtime *runtime, void *state, size_t state_bytes) {
    if (!runtime || !state) return BF_BAD_ARGUMENT;
    if (state_bytes < bf_state_bytes(runtime)) return BF_BUFFER_TOO_SMALL;
    state_header header = {
        runtime->fingerprint, layout_checksum(runtime), {0}, sizeof(bf_settings), runtime->config.settings};
    memcpy(header.method, runtime->method->name, strlen(runtime->method->name));
    if (runtime->method->trains) header.settings.trained_blocks = runtime->memory.trained_blocks;
    memcpy((uint8_t *)state + BF_ENVELOPE_BYTES, &header, sizeof header);
    uint8_t *to = (uint8_t *)state + PARTS_START;
    for (int i = 0; i < runtime->state_part_count; to += runtime->state_parts[i++].bytes)
        memcpy(to, runtime->arena + runtime->state_parts[i].offset, runtime->state_parts[i].bytes);
    bf_seal(state, bf_state_bytes(runtime), BF_STATE_MAGIC, BF_STATE_VERSION);
    return BF_OK;
}

static bf_status read_header(const uint8_t *state, size_t state_bytes, state_header *header) {
    uint32_t checksum;
    bf_status status = bf_open_envelope(state, state_bytes, BF_STATE_MAGIC, BF_STATE_VERSION, &checksum);
    if (status != BF_OK) return status;
    if (bf_checksum(0, state + BF_ENVELOPE_BYTES, state_bytes - BF_ENVELOPE_BYTES) != checksum)
        return BF_WRONG_CHECKSUM;
    if (state_bytes < PARTS_START) return BF_WRONG_LENGTH;
    memcpy(header, state + BF_ENVELOPE_BYTES, sizeof *header);
    if (header->settings_bytes != sizeof(bf_settings)) return BF_WRONG_VERSION;
    return header->method[sizeof header->method - 1] == 0 ? BF_OK : BF_BAD_VALUE;
}

static int part_is_valid(bf_state_part part, const uint8_t *bytes) {
    size_t count = part.bytes / sizeof(uint32_t);
    if (part.kind == BF_BYTES) return 1;
    if (part.kind != BF_INTEGERS)
        return bf_all_finite(bytes, count) && (part.kind == BF_FINITE || bf_none_negative(bytes, count));
    for (size_t i = 0; i < count; i++) {
        uint32_t value;
        memcpy(&value, bytes + i * sizeof value, sizeof value);
        if (value > part.limit) return 0;
    }
    return 1;
}

bf_status bf_load_state(bf_runtime *runtime, const void *state, size_t state_bytes) {
    if (!runtime || !state) return BF_BAD_ARGUMENT;
    state_header header;
    bf_status status = read_header(state, state_bytes, &header);
    if (status != BF_OK) return status;
    if (header.fingerprint != runtime->fingerprint) return BF_OTHER_MODEL;
    if (strcmp(header.method, runtime->method->name) != 0) return BF_OTHER_METHOD;
    if (header.layout != layout_checksum(runtime)) return BF_OTHER_SETTINGS;
    if (state_bytes != bf_state_bytes(runtime)) return BF_WRONG_LENGTH;

    const bf_state_part *parts = runtime->state_parts;
    const uint8_t *from = (const uint8_t *)state + PARTS_START;
    for (int i = 0; i < runtime->state_part_count; from += parts[i++].bytes)
        if (!part_is_valid(parts[i], from)) return BF_BAD_VALUE;
    from = (const uint8_t *)state + PARTS_START;
    for (int i = 0; i < runtime->state_part_count; from += parts[i++].bytes)
        memcpy(runtime->arena + parts[i].offset, from, parts[i].bytes);
    restore(runtime);
    return BF_OK;
}

bf_status bf_read_state_config(const void *state, size_t state_bytes, bf_config *config) {
    if (!state || !config) return BF_BAD_ARGUMENT;
    state_header header;
    bf_status status = read_header(state, state_bytes, &header);
    if (status != BF_OK) return status;
    for (int id = 0; id < BF_METHOD_COUNT; id++) {
        if (strcmp(header.method, bf_method_name((bf_method_id)id)) != 0) continue;
        if (bf_check_settings((bf_method_id)id, &header.settings)) return BF_BAD_SETTING;
        *config = bf_default_config((bf_method_id)id);
        config->settings = header.settings;
        return BF_OK;
    }
    return BF_OTHER_METHOD;
}
