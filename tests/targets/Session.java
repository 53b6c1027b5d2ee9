import java.io.File;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.concurrent.Callable;
import org.bitfleet.Classifier;
import org.bitfleet.Frame;
import org.bitfleet.Prediction;

/** Uses the classes as an app does, on the files in the current folder, and prints what it got. */
public class Session {
    static final int WIDTH = 60, HEIGHT = 80, STRIDE = 64, BYTES = STRIDE * HEIGHT * 3 / 2;
    static final String[] LESSONS = {"slip", "\u732b 3 \ud83d\udcf1", "\ud83d\udce6", null, "\ud83d\udce6", "undone"};

    /** As CameraX gives it: padded rows, interleaved chroma, and nothing after a plane's last sample. */
    static Frame planes(ByteBuffer frames, int number) {
        int start = number * BYTES, chroma = start + STRIDE * HEIGHT, samples = STRIDE * (HEIGHT / 2 - 1) + WIDTH - 1;
        return Frame.yuv420(frames.slice(start, STRIDE * (HEIGHT - 1) + WIDTH), frames.slice(chroma + 1, samples),
                frames.slice(chroma, samples), WIDTH, HEIGHT, STRIDE, STRIDE, 2, 90);
    }

    static void print(String name, Prediction prediction) {
        String label = HexFormat.of().formatHex(prediction.getLabel().getBytes(StandardCharsets.UTF_8));
        System.out.printf("[\"%s\", \"%s\", %s, %s, %s]%n", name, label, prediction.isRecognised(),
                prediction.getConfidence(), Arrays.toString(prediction.getLogits()));
    }

    static void attempt(String name, Callable<Object> call) {
        Object outcome;
        try {
            outcome = call.call();
        } catch (Exception refusal) {
            outcome = refusal.getClass().getSimpleName();
        }
        System.out.printf("[\"attempt\", \"%s\", \"%s\"]%n", name, outcome);
    }

    public static void main(String[] arguments) throws Exception {
        byte[] bytes = Files.readAllBytes(Path.of("frames.bin"));
        ByteBuffer direct = ByteBuffer.allocateDirect(bytes.length).put(bytes), onHeap = ByteBuffer.wrap(bytes);
        int count = bytes.length / BYTES;
        File state = new File("camera.bfstate");

        Classifier first = new Classifier();
        attempt("fingerprint", first::getFingerprint);
        attempt("first start", () -> first.loadState(state));
        for (int number = 0; number < count / 2; number++) print("stream", first.step(planes(direct, number)));
        for (int number = 0; number < 6; number++) first.teach(planes(direct, number), LESSONS[number]);
        attempt("undo", first::undoLesson);
        attempt("forget", () -> first.forget("slip") + " " + first.forget("slip"));
        attempt("taught", () -> first.getLessonCount() + " " + first.getLabels().size());
        attempt("empty label", () -> {
            first.teach(planes(direct, 0), "");
            return null;
        });
        first.saveState(state);
        first.close();
        first.close();
        attempt("closed", () -> first.step(planes(direct, 0)));

        try (Classifier second = new Classifier(Files.readAllBytes(Path.of("model.bfm")))) {
            second.loadState(state);
            attempt("foreign state", () -> second.loadState(new File("model.bfm")));
            attempt("short frame", () -> second.step(Frame.nv21(new byte[99], 10, 10, 0)));
            attempt("negative stride", () -> second.step(Frame.rgba(onHeap, 4, 1, -16, 0)));
            attempt("odd angle", () -> second.step(Frame.grey(onHeap, 4, 4, 4, 45)));
            attempt("no model", () -> new Classifier(bytes));
            for (int number = count / 2; number < count; number++) print("stream", second.step(planes(onHeap, number)));
            second.saveState(state);
            Frame checked = planes(onHeap, 0);
            for (String label : second.getLabels()) second.spotCheck(checked, label);
            attempt("no such class", () -> second.spotCheck(checked, "no such class"));
            second.saveReport(new File("phone.bfr"), "Tel\u00e9fono \ud83d\udcf1");
            second.reset();
            print("grey", second.step(Frame.grey(onHeap, WIDTH, HEIGHT, STRIDE, -270)));
        }
    }
}
