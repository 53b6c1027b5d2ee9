/* The report that a device hands over: counts and channel moments, and no image. See docs/reports.md. */
#include "engine/health.h"
#include "methods/prior_norm.h"
#include "model/files.h"

enum { MOST_CLASSES = 256, MOST_CHANNELS = 960, UNITS = 2048, UNNAMED = 1 };
enum {
    LEAST_DISTINCT = 32
}; /* frames behind a condition; the moments of fewer would describe single images */

typedef struct report_header {
    bf_envelope envelope;
    uint32_t fingerprint;
    char method[16], device[BF_DEVICE_NAME_BYTES];
    uint32_t flags, frames, distinct, recognised, distinct_recognised, distinct_sure, since_distinct;
    uint32_t classes, listed_classes, channels, conditions;
} report_header;

/* Ends the report, after two uint16_t for each listed class. */
typedef struct report_health {
    uint32_t dark_frames, frozen_frames, distinct, recognised, sure, checks, checks_right, lessons, spread;
    uint32_t milliseconds[2];
} report_health;

static size_t most_bytes(uint32_t classes, uint32_t conditions, uint32_t channels) {
    return sizeof(report_header) + classes * 3 * sizeof(uint32_t) + sizeof(report_health) +
           conditions * (BF_COUNTS * sizeof(uint32_t) + 2 * channels * sizeof(int16_t));
}

static uint32_t reported_channels(const bf_runtime *runtime) {
    return (uint32_t)bf_min(runtime->taps.channels, MOST_CHANNELS);
}

size_t bf_report_bytes(const bf_runtime *runtime) {
    return most_bytes((uint32_t)bf_min(runtime->geometry.classes, MOST_CLASSES),
                      runtime->recognition.conditions ? BF_RULE_CONDITIONS : 0, reported_channels(runtime));
}

static uint8_t *put(uint8_t *to, const void *from, size_t bytes) {
    return (uint8_t *)memcpy(to, from, bytes) + bytes;
}

static uint32_t classes_seen_more_than(const bf_runtime *runtime, uint32_t times) {
    uint32_t count = 0;
    for (uint32_t label = 0; label < runtime->shape->classes; label++)
        count += runtime->recognition.predicted[label] > times;
    return count;
}

/* The commonest classes that fit, in their own order. */
static uint8_t *put_classes(const bf_runtime *runtime, report_header *header, uint8_t *to) {
    uint32_t cut = 0;
    for (uint32_t high = UINT32_MAX; cut < high;) {
        uint32_t middle = cut + (high - cut) / 2;
        if (classes_seen_more_than(runtime, middle) <= MOST_CLASSES)
            high = middle;
        else
            cut = middle + 1;
    }
    uint32_t ties = cut > 0 ? MOST_CLASSES - classes_seen_more_than(runtime, cut) : 0;
    for (uint32_t label = 0; label < runtime->shape->classes; label++) {
        uint32_t entry[2] = {label, runtime->recognition.predicted[label]};
        header->recognised += entry[1];
        if (entry[1] < cut || (entry[1] == cut && ties == 0)) continue;
        ties -= entry[1] == cut;
        header->listed_classes++;
        to = put(to, entry, sizeof entry);
    }
    return to;
}

static uint8_t *put_moment(uint8_t *to, float value) {
    int16_t stored = (int16_t)((int32_t)(bf_clamp(value * UNITS, -INT16_MAX, INT16_MAX) + 32768.5f) - 32768);
    return put(to, &stored, sizeof stored);
}

static uint8_t *put_conditions(const bf_runtime *runtime, report_header *header, uint8_t *to) {
    const bf_prior *prior = bf_prior_of(runtime);
    for (int k = 0; k < BF_RULE_CONDITIONS; k++) {
        const uint32_t *counts = runtime->recognition.conditions + k * BF_COUNTS;
        if (counts[BF_DISTINCT] < LEAST_DISTINCT) continue;
        header->conditions++;
        header->channels = reported_channels(runtime);
        to = put(to, counts, BF_COUNTS * sizeof *counts);
        int first = k * runtime->taps.channels, end = first + (int)header->channels;
        for (int c = first; c < end; c++) to = put_moment(to, bf_from_fixed(prior->shift[c]));
        for (int c = first; c < end; c++) to = put_moment(to, bf_log(bf_from_fixed(prior->stretch[c])));
    }
    return to;
}

/* How far one source image's means usually lie from its class's, over the reported channels. */
static uint32_t spread_of(const bf_runtime *runtime, uint32_t channels) {
    float total = 0;
    for (uint32_t c = 0; c < channels; c++) total += 1 / runtime->taps.weight[c];
    return channels ? (uint32_t)bf_clamp(UNITS * sqrtf(total / (float)channels), 1, INT16_MAX) : 0;
}

static uint8_t *put_health(const bf_runtime *runtime, const report_header *header, const uint8_t *classes,
                           uint8_t *to) {
    const bf_health *health = runtime->health;
    const float *shares = runtime->recognition.class_shares;
    for (uint32_t listed = 0, label; listed < header->listed_classes; listed++) {
        memcpy(&label, classes + listed * 2 * sizeof label, sizeof label);
        float share = shares ? bf_clamp(shares[label], 0, 1) : 1 / (float)header->classes;
        uint16_t entry[2] = {(uint16_t)health->answers[label], (uint16_t)(UINT16_MAX * share + 0.5f)};
        to = put(to, entry, sizeof entry);
    }
    int checks_hold = bf_checks_hold(runtime);
    report_health last = {.dark_frames = health->dark_frames,
                          .frozen_frames = health->frozen_frames,
                          .distinct = health->distinct,
                          .recognised = health->recognised,
                          .sure = health->sure,
                          .checks = checks_hold ? health->checks : 0,
                          .checks_right = checks_hold ? health->checks_right : 0,
                          .lessons = bf_lesson_count(runtime),
                          .spread = spread_of(runtime, header->channels)};
    return put(to, &last, sizeof last);
}

bf_status bf_stamp_report(void *report, size_t report_bytes, uint64_t milliseconds) {
    if (!report) return BF_BAD_ARGUMENT;
    uint32_t checksum;
    bf_status status = bf_open_envelope(report, report_bytes, BF_REPORT_MAGIC, BF_REPORT_VERSION, &checksum);
    if (status != BF_OK) return status;
    bf_envelope envelope;
    memcpy(&envelope, report, sizeof envelope);
    if (envelope.version != BF_REPORT_VERSION) return BF_WRONG_VERSION;
    if (report_bytes < sizeof(report_header) + sizeof(report_health)) return BF_WRONG_LENGTH;
    memcpy((uint8_t *)report + report_bytes - sizeof milliseconds, &milliseconds, sizeof milliseconds);
    bf_seal(report, report_bytes, BF_REPORT_MAGIC, BF_REPORT_VERSION);
    return BF_OK;
}

bf_status bf_save_report(const bf_runtime *runtime, const char *device, void *report, size_t capacity,
                         size_t *written) {
    if (!runtime || !report || !written) return BF_BAD_ARGUMENT;
    if (!device) device = "";
    if (strlen(device) > BF_DEVICE_NAME_BYTES) return BF_BAD_ARGUMENT;
    if (capacity < bf_report_bytes(runtime)) return BF_BUFFER_TOO_SMALL;
    const uint32_t *totals = runtime->recognition.totals;
    int knows_sure = !runtime->shape->is_version_1 && runtime->taps.count > 0;
    report_header header = {.fingerprint = runtime->fingerprint,
                            .flags = *device ? 0 : UNNAMED,
                            .frames = totals[BF_FRAMES],
                            .distinct = totals[BF_DISTINCT],
                            .distinct_recognised = totals[BF_DISTINCT_RECOGNISED],
                            .distinct_sure = knows_sure ? totals[BF_DISTINCT_SURE] : UINT32_MAX,
                            .since_distinct = totals[BF_SINCE_DISTINCT],
                            .classes = runtime->shape->classes};
    memcpy(header.method, runtime->method->name, strlen(runtime->method->name));
    memcpy(header.device, device, strlen(device));
    uint8_t *end = put_classes(runtime, &header, (uint8_t *)report + sizeof header);
    if (runtime->recognition.conditions) end = put_conditions(runtime, &header, end);
    end = put_health(runtime, &header, (uint8_t *)report + sizeof header, end);
    memcpy(report, &header, sizeof header);
    *written = (size_t)(end - (uint8_t *)report);
    bf_seal(report, *written, BF_REPORT_MAGIC, BF_REPORT_VERSION);
    return BF_OK;
}
