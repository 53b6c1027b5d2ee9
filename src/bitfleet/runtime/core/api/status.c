#include "bitfleet.h"

const char *bf_status_text(bf_status status) {
    switch (status) {
    case BF_OK: return "no error";
    case BF_BAD_ARGUMENT: return "an argument is null or out of range";
    case BF_MISALIGNED:
        return "the model must lie at a multiple of 4 bytes, and the arena at a multiple of 64";
    case BF_WRONG_FILE_TYPE: return "it is not a bitfleet file of that kind";
    case BF_WRONG_VERSION: return "it was written by another version of bitfleet";
    case BF_WRONG_LENGTH: return "it is damaged: its length is wrong, as if it were cut short";
    case BF_WRONG_CHECKSUM: return "it is damaged: its checksum does not match";
    case BF_BAD_SHAPE: return "its architecture is outside what the runtime supports";
    case BF_BAD_VALUE: return "it holds a value that is not finite or is out of range";
    case BF_BAD_SETTING: return "a setting is out of range";
    case BF_NOT_CALIBRATED: return "this method needs the class tables that calibration gives a model";
    case BF_KERNELS_UNAVAILABLE: return "this processor or build lacks those kernels";
    case BF_TOO_LARGE: return "it would need more than 1 GiB";
    case BF_OVER_BUDGET: return "it needs more RAM than the budget";
    case BF_BUFFER_TOO_SMALL: return "the arena or buffer is too small";
    case BF_OTHER_MODEL: return "it was saved for another model";
    case BF_OTHER_METHOD: return "it was saved by another method";
    case BF_OTHER_SETTINGS: return "it was saved with settings that keep other state";
    case BF_NEEDS_BINARY_BODY: return "this method or call is for binary models alone";
    case BF_NEEDS_ENGINE: return "it is a float network, which needs an engine such as ONNX Runtime";
    case BF_ENGINE_FAILED: return "the engine that runs its network failed";
    case BF_LESSONS_FULL: return "the runtime has no room for that many lessons";
    case BF_CLASSES_FULL: return "lessons can add at most 32 new classes; `bitfleet teach` takes more";
    case BF_BAD_LABEL: return "a new class's label must have 1 to 63 bytes";
    case BF_NO_SUCH_LESSON: return "there is no such lesson";
    case BF_OTHER_IMAGE_SIZE: return "its images have another size than this firmware was built for";
    case BF_OTHER_CLASS_COUNT: return "this firmware was not built for its number of classes";
    }
    return "unknown status";
}
