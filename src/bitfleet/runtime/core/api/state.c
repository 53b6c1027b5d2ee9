/* Saving and loading what a method has learned, as a list of named, versioned parts.
 *
 * A part that a state lacks, or holds in an earlier version, starts afresh unless the method's `migrate`
 * fills it. A part that the method does not know is passed over. None of this depends on the kernels.
 * The last part holds the lessons, and is as long as they need. */
#include "api/state_file.h"
#include "lessons/lessons.h"
#include "methods/methods.h"

#include <string.h>

/* Before each part's data, which is padded to a multiple of 4 bytes. */
typedef struct part_header {
    char name[BF_PART_NAME_BYTES];
    uint16_t version, kind;
    uint32_t bytes;
} part_header;

static size_t padded(uint32_t bytes) { return ((size_t)bytes + 3) / 4 * 4; }

static size_t state_bytes_with(const bf_runtime *runtime, uint32_t lessons) {
    size_t bytes = sizeof(bf_state_header) + sizeof(bf_settings);
    bytes += sizeof(part_header) + bf_saved_lessons_bytes(runtime, lessons);
    for (int i = 0; i < runtime->state_part_count; i++)
        bytes += sizeof(part_header) + padded(runtime->state_parts[i].bytes);
    return bytes;
}

size_t bf_state_bytes(const bf_runtime *runtime) {
    return state_bytes_with(runtime, bf_lesson_count(runtime)) + bf_saved_backdrop_bytes(runtime);
}

size_t bf_most_state_bytes(const bf_runtime *runtime) {
    return state_bytes_with(runtime, bf_lesson_capacity(runtime)) + bf_most_backdrop_bytes(runtime);
}

static uint8_t *put(uint8_t *to, const void *from, size_t bytes) {
    return (uint8_t *)memcpy(to, from, bytes) + padded((uint32_t)bytes);
}

bf_status bf_save_state(const bf_runtime *runtime, void *state, size_t state_bytes) {
    if (!runtime || !state) return BF_BAD_ARGUMENT;
    if (state_bytes < bf_state_bytes(runtime)) return BF_BUFFER_TOO_SMALL;
    bf_state_header header = {.fingerprint = runtime->fingerprint,
                              .layout = (uint32_t)runtime->state_part_count + 1,
                              .settings_bytes = sizeof(bf_settings)};
    memcpy(header.method, runtime->method->name, strlen(runtime->method->name));
    bf_settings settings = runtime->config.settings;
    if (runtime->method->trains) settings.trained_blocks = runtime->memory.trained_blocks;
    memset(state, 0, bf_state_bytes(runtime));
    uint8_t *to = put(put(state, &header, sizeof header), &settings, sizeof settings);
    for (int i = 0; i < runtime->state_part_count; i++) {
        const bf_state_part *part = &runtime->state_parts[i];
        part_header named = {{0}, part->version, part->kind, part->bytes};
        memcpy(named.name, part->name, (size_t)bf_min((int)strlen(part->name), BF_PART_NAME_BYTES - 1));
        to = put(put(to, &named, sizeof named), runtime->arena + part->offset, part->bytes);
    }
    part_header lessons = {BF_LESSONS_PART, BF_LESSONS_VERSION, BF_BYTES,
                           bf_saved_lessons_bytes(runtime, bf_lesson_count(runtime)) + bf_saved_backdrop_bytes(runtime)};
    bf_save_lessons(runtime, put(to, &lessons, sizeof lessons));
    bf_seal(state, bf_state_bytes(runtime), BF_STATE_MAGIC, BF_STATE_VERSION);
    return BF_OK;
}

static bf_status read_header(const uint8_t *state, size_t state_bytes, bf_state_header *header,
                             bf_config *config) {
    uint32_t checksum;
    bf_status status = bf_open_envelope(state, state_bytes, BF_STATE_MAGIC, BF_STATE_VERSION, &checksum);
    if (status != BF_OK) return status;
    if (bf_checksum(0, state + BF_ENVELOPE_BYTES, state_bytes - BF_ENVELOPE_BYTES) != checksum)
        return BF_WRONG_CHECKSUM;
    if (state_bytes < sizeof *header) return BF_WRONG_LENGTH;
    memcpy(header, state, sizeof *header);
    if (header->settings_bytes > state_bytes - sizeof *header || header->settings_bytes % 4)
        return BF_WRONG_LENGTH;
    for (int id = 0; id < BF_METHOD_COUNT; id++) {
        if (strncmp(header->method, bf_method_name((bf_method_id)id), sizeof header->method) != 0) continue;
        *config = bf_default_config((bf_method_id)id);
        memcpy(&config->settings, state + sizeof *header,
               header->settings_bytes < sizeof(bf_settings) ? header->settings_bytes : sizeof(bf_settings));
        return bf_check_settings(config->method, &config->settings) ? BF_BAD_SETTING : BF_OK;
    }
    return BF_OTHER_METHOD;
}

bf_status bf_read_state_config(const void *state, size_t state_bytes, bf_config *config) {
    if (!state || !config) return BF_BAD_ARGUMENT;
    bf_state_header header;
    return read_header(state, state_bytes, &header, config);
}

int bf_next_state_part(const void *state, size_t state_bytes, bf_saved_part *part) {
    const uint8_t *start = state;
    bf_state_header header;
    if (state_bytes < sizeof header) return 0;
    memcpy(&header, state, sizeof header);
    uint64_t at = part->data ? (uint64_t)(part->data - start) + padded(part->bytes)
                             : (uint64_t)sizeof header + header.settings_bytes;
    part_header named;
    if (header.envelope.version < 2 || at + sizeof named > state_bytes) return 0;
    memcpy(&named, start + at, sizeof named);
    if (named.name[BF_PART_NAME_BYTES - 1] != 0 || at + sizeof named + named.bytes > state_bytes) return 0;
    *part = (bf_saved_part){(const char *)start + at, start + at + sizeof named, named.bytes, named.version,
                            named.kind};
    return 1;
}

static bf_status list_parts(const uint8_t *state, size_t state_bytes, const bf_state_header *header,
                            bf_saved *saved) {
    size_t end = sizeof *header + header->settings_bytes;
    bf_saved_part part = {0};
    while (saved->count < BF_MAX_STATE_PARTS && bf_next_state_part(state, state_bytes, &part)) {
        saved->parts[saved->count++] = part;
        end = (size_t)(part.data - state) + padded(part.bytes);
    }
    return end == state_bytes && (uint32_t)saved->count == header->layout ? BF_OK : BF_WRONG_LENGTH;
}

static int suits_its_kind(const bf_saved_part *part) {
    size_t count = part->bytes / sizeof(float);
    if (part->kind > BF_NOT_NEGATIVE) return 1;
    return bf_all_finite(part->data, count) &&
           (part->kind == BF_FINITE || bf_none_negative(part->data, count));
}

static bf_status check_part(const bf_state_part *own, const bf_saved_part *saved) {
    if (!saved || saved->version < own->version) return BF_OK;
    if (saved->version > own->version) return BF_WRONG_VERSION;
    if (saved->bytes != own->bytes) return BF_OTHER_SETTINGS;
    if (saved->kind != own->kind) return BF_BAD_VALUE;
    for (size_t at = 0; own->kind == BF_INTEGERS && at < saved->bytes; at += sizeof(uint32_t)) {
        uint32_t value;
        memcpy(&value, saved->data + at, sizeof value);
        if (value > own->limit) return BF_BAD_VALUE;
    }
    return BF_OK;
}

/* Under another head, the counts start afresh, and so does whatever has a row for each class, if their number
 * has changed. */
static void keep_what_suits_any_head(const bf_runtime *runtime, bf_saved *saved) {
    for (int i = 0; i < runtime->state_part_count; i++) {
        const bf_state_part *own = &runtime->state_parts[i];
        const bf_saved_part *part = bf_find_saved(saved, own->name);
        if (part && (part->bytes != own->bytes || strncmp(own->name, "tally.", strlen("tally.")) == 0))
            saved->parts[part - saved->parts].name = "";
    }
}

static bf_status read_parts(const bf_runtime *runtime, const uint8_t *state, size_t state_bytes,
                            bf_saved *saved) {
    bf_state_header header;
    bf_config config;
    bf_status status = read_header(state, state_bytes, &header, &config);
    if (status != BF_OK) return status;
    saved->count = 0;
    if (header.envelope.version > 1) status = list_parts(state, state_bytes, &header, saved);
    if (header.fingerprint != runtime->fingerprint) {
        if (!bf_has_same_body(runtime, bf_find_saved(saved, BF_LESSONS_PART))) return BF_OTHER_MODEL;
        keep_what_suits_any_head(runtime, saved);
    }
    if (config.method != runtime->config.method) return BF_OTHER_METHOD;
    if (config.settings.statistics != runtime->config.settings.statistics) return BF_OTHER_SETTINGS;
    size_t start = sizeof header + header.settings_bytes;
    if (header.envelope.version > 1) return status;
    if (!bf_is_binary(runtime)) return BF_OTHER_MODEL;
    return bf_list_version_1_parts(runtime, &config, header.layout, state + start, state_bytes - start,
                                   saved);
}

bf_status bf_load_state(bf_runtime *runtime, const void *state, size_t state_bytes) {
    if (!runtime || !state) return BF_BAD_ARGUMENT;
    bf_saved saved;
    const bf_state_part *own = runtime->state_parts;
    bf_status status = read_parts(runtime, state, state_bytes, &saved);
    for (int i = 0; status == BF_OK && i < runtime->state_part_count; i++)
        status = check_part(&own[i], bf_find_saved(&saved, own[i].name));
    for (int i = 0; status == BF_OK && i < saved.count; i++)
        if (!suits_its_kind(&saved.parts[i])) status = BF_BAD_VALUE;
    if (status == BF_OK) status = bf_check_saved_lessons(runtime, bf_find_saved(&saved, BF_LESSONS_PART));
    if (status != BF_OK) return status;

    bf_restart_state(runtime);
    for (int i = 0; i < runtime->state_part_count; i++)
        bf_take_saved(&saved, own[i].name, own[i].version, runtime->arena + own[i].offset, own[i].bytes);
    if (runtime->method->migrate) runtime->method->migrate(runtime, &saved);
    bf_follow_state(runtime);
    bf_load_lessons(runtime, bf_find_saved(&saved, BF_LESSONS_PART));
    return BF_OK;
}
