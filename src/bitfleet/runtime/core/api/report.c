/* The report that a device hands over: counts and channel moments, and no image. See docs/reports.md. */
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

static size_t report_bytes(uint32_t classes, uint32_t conditions, uint32_t channels) {
    return sizeof(report_header) + classes * 2 * sizeof(uint32_t) +
           conditions * (BF_COUNTS * sizeof(uint32_t) + 2 * channels * sizeof(int16_t));
}

static uint32_t reported_channels(const bf_runtime *runtime) {
    return (uint32_t)bf_min(runtime->taps.channels, MOST_CHANNELS);
}

size_t bf_report_bytes(const bf_runtime *runtime) {
    return report_bytes((uint32_t)bf_min(runtime->geometry.classes, MOST_CLASSES),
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
    memcpy(report, &header, sizeof header);
    *written = (size_t)(end - (uint8_t *)report);
    bf_seal(report, *written, BF_REPORT_MAGIC, BF_REPORT_VERSION);
    return BF_OK;
}
