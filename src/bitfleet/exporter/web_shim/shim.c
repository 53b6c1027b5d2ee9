/* The calls that take or give structs, as plain functions, so that JavaScript knows no layout.
 *
 * Each Runtime of bitfleet.js has an instance of its own, so the variables here belong to one runtime. */
#include <string.h>

#include "bitfleet_frame.h"
#include "probe.h"

#define IMPORT(name) __attribute__((import_module("host"), import_name(name)))

enum { PAGE_BYTES = 65536, PROBE_WORKSPACE_BYTES = 64 << 20 };

static bf_runtime *runtime;
static bf_visit visit;
static size_t report_bytes;

/* NULL if there is no room. Memory is never given back: it goes with the instance. */
void *bf_web_allocate(size_t bytes) {
    size_t first_page = __builtin_wasm_memory_grow(0, bytes / PAGE_BYTES + 1);
    return first_page == SIZE_MAX ? NULL : (void *)(first_page * PAGE_BYTES);
}

/* A `state`, if there is one, says which method and settings to open with. It is not loaded. */
bf_status bf_web_open(const void *model, size_t model_bytes, bf_method_id method, int32_t lessons,
                      const void *state, size_t state_bytes) {
    bf_config config = bf_default_config(method);
    bf_shape shape;
    bf_memory memory;
    bf_status status = bf_read_model(model, model_bytes, &shape);
    if (status == BF_OK && state) status = bf_read_state_config(state, state_bytes, &config);
    config.weights_in_flash = 0;
    config.lessons = lessons;
    if (status == BF_OK) status = bf_plan_memory(&shape, &config, &memory);
    if (status != BF_OK) return status;
    void *arena = bf_web_allocate((size_t)memory.arena_bytes);
    return arena ? bf_open(model, model_bytes, &config, arena, (size_t)memory.arena_bytes, &runtime)
                 : BF_OVER_BUDGET;
}

bf_runtime *bf_web_runtime(void) { return runtime; }
uint32_t bf_web_height(void) { return bf_get_shape(runtime)->height; }
uint32_t bf_web_width(void) { return bf_get_shape(runtime)->width; }
uint32_t bf_web_channels(void) { return bf_get_shape(runtime)->channels; }
int bf_web_crops(void) { return bf_get_shape(runtime)->fit == BF_FIT_CROP; }

/* `pixels` are tightly packed: grey, RGB or RGBA. */
bf_status bf_web_fit(const uint8_t *pixels, uint32_t width, uint32_t height, uint32_t channels,
                     uint8_t *image) {
    bf_frame frame = {.format = channels == 1 ? BF_GREY : channels == 3 ? BF_RGB888 : BF_RGBA8888,
                      .pixels = pixels, .bytes = width * height * channels, .width = width, .height = height};
    return bf_convert_frame(&frame, bf_get_shape(runtime), image);
}

int bf_web_finished_visit(void) { return bf_finished_visit(runtime, &visit); }
uint32_t bf_web_visit_first(void) { return visit.first; }
uint32_t bf_web_visit_last(void) { return visit.last; }
uint32_t bf_web_visit_class(void) { return visit.label; }
float bf_web_visit_confidence(void) { return visit.confidence; }

bf_status bf_web_save_report(const char *device, void *report, double milliseconds) {
    bf_status status = bf_save_report(runtime, device, report, bf_report_bytes(runtime), &report_bytes);
    return status == BF_OK ? bf_stamp_report(report, report_bytes, (uint64_t)milliseconds) : status;
}

size_t bf_web_saved_report_bytes(void) { return report_bytes; }

/* ---- The probe ---- */

IMPORT("now") double host_milliseconds(void);
IMPORT("print") void host_print(const char *line);

static const char *browser_name;

static uint64_t now_ns(void) { return (uint64_t)(1e6 * host_milliseconds()); }
static void name_browser(const bf_probe_host *host) { bf_probe_fact(host, "browser", browser_name); }

int bf_web_probe(const uint16_t *numbers, size_t count, uint32_t milliseconds, const char *browser) {
    bf_probe_cases plan = {numbers, count};
    bf_probe_host host = {.now_ns = now_ns, .print = host_print, .milliseconds = milliseconds,
                          .workspace = bf_web_allocate(PROBE_WORKSPACE_BYTES),
                          .workspace_bytes = PROBE_WORKSPACE_BYTES, .before_end = name_browser};
    browser_name = browser;
    return !host.workspace || bf_probe_run(&host, &plan);
}
