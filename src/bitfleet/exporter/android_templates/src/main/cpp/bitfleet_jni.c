/* The native half of org.bitfleet.Classifier, which keeps calls on one handle from overlapping. */
#include "bitfleet_model.h"

#include <jni.h>
#include <stdlib.h>
#include <string.h>

#define METHOD(type, name) JNIEXPORT type JNICALL Java_org_bitfleet_Classifier_##name

/* In the order of Frame.Format. */
static const bf_pixel_format FORMATS[] = {BF_YUV420, BF_NV21, BF_RGBA8888, BF_RGB888, BF_GREY};

typedef struct classifier {
    bf_runtime *runtime;
    void *model, *arena; /* `model` is NULL for the one that is compiled in */
    uint8_t *image;
    float *logits;
} classifier;

static classifier *from_handle(jlong handle) { return (classifier *)(intptr_t)handle; }

static void throw_new(JNIEnv *env, const char *kind, const char *message) {
    (*env)->ThrowNew(env, (*env)->FindClass(env, kind), message);
}

static int is_refused(JNIEnv *env, bf_status status) {
    if (status != BF_OK) throw_new(env, "java/lang/IllegalArgumentException", bf_status_text(status));
    return status != BF_OK;
}

static void *allocate(JNIEnv *env, uint64_t bytes) {
    void *memory = bytes < INT32_MAX ? calloc((size_t)bytes + 1, 1) : NULL;
    if (!memory) throw_new(env, "java/lang/OutOfMemoryError", "bitfleet");
    return memory;
}

/* A copy that the caller frees. Unlike the array's own bytes, it is aligned for any use. */
static void *from_array(JNIEnv *env, jbyteArray array, size_t *bytes) {
    jsize length = (*env)->GetArrayLength(env, array);
    void *copy = allocate(env, *bytes = (size_t)length);
    if (copy) (*env)->GetByteArrayRegion(env, array, 0, length, copy);
    return copy;
}

static jbyteArray to_array(JNIEnv *env, const void *content, size_t bytes) {
    jbyteArray array = (*env)->NewByteArray(env, (jsize)bytes);
    if (array) (*env)->SetByteArrayRegion(env, array, 0, (jsize)bytes, content);
    return array;
}

static void release(classifier *self) {
    if (!self) return;
    free(self->model), free(self->arena), free(self->image), free(self->logits);
    free(self);
}

/* Returns 0, with an exception pending, if it cannot. */
static int start(JNIEnv *env, classifier *self, jbyteArray given) {
    const void *model = bf_model_file;
    size_t model_bytes = BF_MODEL_FILE_BYTES;
    if (given && !(model = self->model = from_array(env, given, &model_bytes))) return 0;

    bf_config config = bf_model_config();
    config.kernels = BF_KERNELS_BEST;
    config.lessons = BF_AMPLE_LESSONS;
    bf_shape shape;
    bf_memory memory;
    if (is_refused(env, bf_read_shape(model, model_bytes, &shape))) return 0;
    if (is_refused(env, bf_plan_memory(&shape, &config, &memory))) return 0;
    if (!(self->arena = allocate(env, memory.arena_bytes + BF_ARENA_ALIGNMENT))) return 0;
    if (!(self->image = allocate(env, (uint64_t)shape.height * shape.width * shape.channels))) return 0;
    if (!(self->logits = allocate(env, (shape.classes + BF_MAX_NEW_CLASSES) * sizeof(float)))) return 0;
    uint8_t *arena = (uint8_t *)self->arena + -(uintptr_t)self->arena % BF_ARENA_ALIGNMENT;
    return !is_refused(
        env, bf_open(model, model_bytes, &config, arena, (size_t)memory.arena_bytes, &self->runtime));
}

METHOD(jlong, open)(JNIEnv *env, jclass type, jbyteArray model) {
    classifier *self = allocate(env, sizeof *self);
    if (self && start(env, self, model)) return (jlong)(intptr_t)self;
    release(self);
    return 0;
}

METHOD(void, free)(JNIEnv *env, jclass type, jlong handle) { release(from_handle(handle)); }

METHOD(jint, classes)(JNIEnv *env, jclass type, jlong handle) {
    return (jint)bf_class_count(from_handle(handle)->runtime);
}

METHOD(jint, fingerprint)(JNIEnv *env, jclass type, jlong handle) {
    return (jint)bf_fingerprint(from_handle(handle)->runtime);
}

/* As bytes, because JNI's own strings are not true UTF-8. */
METHOD(jbyteArray, label)(JNIEnv *env, jclass type, jlong handle, jint index) {
    const char *label = bf_label(from_handle(handle)->runtime, (uint32_t)index);
    return to_array(env, label ? label : "", label ? strlen(label) : 0);
}

static const uint8_t *plane(JNIEnv *env, jobject buffer, size_t *bytes) {
    *bytes = buffer ? (size_t)(*env)->GetDirectBufferCapacity(env, buffer) : 0;
    return buffer ? (*env)->GetDirectBufferAddress(env, buffer) : NULL;
}

/* Leaves the image for `step` or `teach`. */
METHOD(void, convert)
(JNIEnv *env, jclass type, jlong handle, jint format, jobject pixels, jobject u, jobject v, jint width,
 jint height, jint stride, jint uv_stride, jint uv_step, jint quarter_turns) {
    classifier *self = from_handle(handle);
    bf_frame frame = {
        .format = FORMATS[format],
        .width = (uint32_t)width,
        .height = (uint32_t)height,
        .stride = (uint32_t)stride,
        .quarter_turns = (uint32_t)quarter_turns,
        .chroma = {.stride = (uint32_t)uv_stride, .step = (uint32_t)uv_step},
    };
    size_t u_bytes, v_bytes;
    frame.pixels = plane(env, pixels, &frame.bytes);
    frame.chroma.u = plane(env, u, &u_bytes);
    frame.chroma.v = plane(env, v, &v_bytes);
    frame.chroma.bytes = u_bytes < v_bytes ? u_bytes : v_bytes;

    if (bf_convert_frame(&frame, bf_get_shape(self->runtime), self->image) != BF_OK)
        throw_new(env, "java/lang/IllegalArgumentException",
                  "the frame's size and strides do not fit the bytes that remain in its buffers");
}

METHOD(jboolean, step)(JNIEnv *env, jclass type, jlong handle, jfloatArray logits) {
    classifier *self = from_handle(handle);
    bf_step(self->runtime, self->image, self->logits);
    (*env)->SetFloatArrayRegion(env, logits, 0, (jsize)bf_class_count(self->runtime), self->logits);
    return bf_recognised(self->runtime) ? JNI_TRUE : JNI_FALSE;
}

/* Without an image, it forgets the label's lessons. A null label is nothing. */
static bf_status with_label(JNIEnv *env, bf_runtime *runtime, const uint8_t *image, jbyteArray given) {
    size_t bytes;
    char *label = given ? from_array(env, given, &bytes) : NULL;
    if (given && !label) return BF_OK; /* an exception is pending */
    bf_status status = image ? bf_teach(runtime, image, label) : bf_forget(runtime, label);
    free(label);
    return status;
}

METHOD(void, teach)(JNIEnv *env, jclass type, jlong handle, jbyteArray label) {
    bf_status status = with_label(env, from_handle(handle)->runtime, from_handle(handle)->image, label);
    if (status == BF_LESSONS_FULL || status == BF_CLASSES_FULL)
        throw_new(env, "java/lang/IllegalStateException", bf_status_text(status));
    else
        is_refused(env, status);
}

METHOD(jboolean, spotCheck)(JNIEnv *env, jclass type, jlong handle, jint truth) {
    classifier *self = from_handle(handle);
    const char *label = bf_label(self->runtime, (uint32_t)truth);
    if (is_refused(env, bf_spot_check(self->runtime, self->image, label, self->logits))) return JNI_FALSE;
    return bf_top_class(self->logits, bf_class_count(self->runtime)) == (uint32_t)truth;
}

METHOD(jboolean, forget)(JNIEnv *env, jclass type, jlong handle, jbyteArray label) {
    return with_label(env, from_handle(handle)->runtime, NULL, label) == BF_OK;
}

METHOD(jboolean, undo)(JNIEnv *env, jclass type, jlong handle) {
    return bf_undo_lesson(from_handle(handle)->runtime) == BF_OK;
}

METHOD(jint, lessons)(JNIEnv *env, jclass type, jlong handle) {
    return (jint)bf_lesson_count(from_handle(handle)->runtime);
}

METHOD(void, reset)(JNIEnv *env, jclass type, jlong handle) { bf_reset(from_handle(handle)->runtime); }

METHOD(jbyteArray, state)(JNIEnv *env, jclass type, jlong handle) {
    const bf_runtime *runtime = from_handle(handle)->runtime;
    size_t bytes = bf_state_bytes(runtime);
    void *state = allocate(env, bytes);
    jbyteArray array = NULL;
    if (state && !is_refused(env, bf_save_state(runtime, state, bytes))) array = to_array(env, state, bytes);
    free(state);
    return array;
}

METHOD(void, resume)(JNIEnv *env, jclass type, jlong handle, jbyteArray given) {
    size_t bytes;
    void *state = from_array(env, given, &bytes);
    if (state) is_refused(env, bf_load_state(from_handle(handle)->runtime, state, bytes));
    free(state);
}

METHOD(jbyteArray, report)(JNIEnv *env, jclass type, jlong handle, jbyteArray device_name, jlong time) {
    const bf_runtime *runtime = from_handle(handle)->runtime;
    size_t name_bytes, bytes = bf_report_bytes(runtime);
    char *name = from_array(env, device_name, &name_bytes);
    void *report = name ? allocate(env, bytes) : NULL;
    jbyteArray array = NULL;
    if (report && !is_refused(env, bf_save_report(runtime, name, report, bytes, &bytes)) &&
        !is_refused(env, bf_stamp_report(report, bytes, (uint64_t)time)))
        array = to_array(env, report, bytes);
    free(name), free(report);
    return array;
}
