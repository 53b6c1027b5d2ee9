package org.bitfleet;

import java.io.Closeable;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** Classifies camera frames and adapts to them. Use one for each camera; threads that share it take turns. */
public final class Classifier implements Closeable {
    private static final int MOST_STATE_BYTES = 1 << 28;

    static {
        System.loadLibrary("bitfleet_jni");
    }

    private final ByteBuffer[] copies = new ByteBuffer[3];
    private String[] labels;
    private long handle;

    /** Runs the model that this module was exported with. */
    public Classifier() {
        this(null);
    }

    /**
     * Runs another binary model, given the bytes of its .bfm file.
     *
     * @throws IllegalArgumentException if the file is damaged or of another kind
     */
    public Classifier(byte[] model) {
        handle = open(model);
        readLabels();
    }

    /** In the order of the logits: the model's, then those that lessons have added. */
    public synchronized List<String> getLabels() {
        return Collections.unmodifiableList(Arrays.asList(labels));
    }

    /** What ties states and reports to this model: eight hexadecimal digits, as `bitfleet inspect` prints them. */
    public synchronized String getFingerprint() {
        return String.format("%08x", fingerprint(opened()));
    }

    /**
     * Classifies a frame, then adapts to it.
     *
     * @throws IllegalArgumentException if the frame's sizes and strides do not fit its buffers
     */
    public synchronized Prediction step(Frame frame) {
        convert(frame);
        float[] logits = new float[labels.length];
        boolean recognised = step(handle, logits);
        return new Prediction(logits, labels, recognised);
    }

    /**
     * Teaches that the frame shows this class, known or new, or with null nothing. The frame is not kept.
     *
     * @throws IllegalStateException if it has 256 lessons, or 32 new classes, already; nothing then changes
     * @throws IllegalArgumentException if a new label is empty, or has over 63 bytes in UTF-8
     */
    public synchronized void teach(Frame frame, String label) {
        convert(frame);
        teach(handle, terminated(label));
        readLabels();
    }

    /**
     * Returns whether the answer is this label, which reports count. Pick frames at random. Nothing is learned.
     *
     * @throws IllegalArgumentException if no class has this label
     */
    public synchronized boolean spotCheck(Frame frame, String label) {
        int truth = Arrays.asList(labels).indexOf(label);
        if (truth < 0) throw new IllegalArgumentException("no class is called " + label);
        convert(frame);
        return spotCheck(handle, truth);
    }

    /** Takes back the last lesson. Returns false if there is none. */
    public synchronized boolean undoLesson() {
        boolean found = undo(opened());
        readLabels();
        return found;
    }

    /** Takes back all lessons with this label, and a class that they added. Returns false if there are none. */
    public synchronized boolean forget(String label) {
        boolean found = forget(opened(), terminated(label));
        readLabels();
        return found;
    }

    public synchronized int getLessonCount() {
        return lessons(opened());
    }

    /** Forgets all that it has learned, and its lessons. */
    public synchronized void reset() {
        reset(opened());
        readLabels();
    }

    /** Saves what it has learned as a .bfstate file. A crash leaves the old file or the new one. */
    public synchronized void saveState(File file) throws IOException {
        replace(file, state(opened()));
    }

    /**
     * Goes on from a saved state.
     *
     * @return false if there is no such file, as on the first start
     * @throws IOException if it is damaged or belongs to a model that differs in more than its head; nothing
     *     then changes
     */
    public synchronized boolean loadState(File file) throws IOException {
        if (!file.exists()) return false;
        try (RandomAccessFile input = new RandomAccessFile(file, "r")) {
            if (input.length() > MOST_STATE_BYTES) throw new IllegalArgumentException("it is too large");
            byte[] state = new byte[(int) input.length()];
            input.readFully(state);
            resume(opened(), state);
            readLabels();
        } catch (IllegalArgumentException refusal) {
            throw new IOException("cannot use " + file + ": " + refusal.getMessage());
        }
        return true;
    }

    /** Writes the report that `bitfleet status` and `bitfleet reflux` read. It holds no image. */
    public synchronized void saveReport(File file, String deviceName) throws IOException {
        replace(file, report(opened(), (deviceName + '\0').getBytes(StandardCharsets.UTF_8),
                System.currentTimeMillis()));
    }

    /** Frees the native memory. */
    @Override
    public synchronized void close() {
        free(handle);
        handle = 0;
    }

    private long opened() {
        if (handle == 0) throw new IllegalStateException("this classifier is closed");
        return handle;
    }

    private void readLabels() {
        labels = new String[classes(handle)];
        for (int index = 0; index < labels.length; index++) {
            labels[index] = new String(label(handle, index), StandardCharsets.UTF_8);
        }
    }

    private static byte[] terminated(String label) {
        if (label != null && label.indexOf('\0') >= 0) throw new IllegalArgumentException("a label holds a NUL");
        return label == null ? null : (label + '\0').getBytes(StandardCharsets.UTF_8);
    }

    private void convert(Frame frame) {
        ByteBuffer[] planes = new ByteBuffer[3];
        for (int index = 0; index < frame.planes.length; index++) planes[index] = direct(frame, index);
        convert(opened(), frame.format.ordinal(), planes[0], planes[1], planes[2], frame.width, frame.height,
                frame.rowStride, frame.uvRowStride, frame.uvPixelStride, frame.quarterTurns);
    }

    /** Native code reads a camera's buffers where they are. Those on the Java heap need a copy. */
    private ByteBuffer direct(Frame frame, int index) {
        ByteBuffer plane = frame.planes[index].slice();
        if (plane.isDirect()) return plane;
        if (copies[index] == null || copies[index].capacity() != plane.capacity()) {
            copies[index] = ByteBuffer.allocateDirect(plane.capacity());
        }
        return copies[index].duplicate().put(plane);
    }

    /** The temporary file has a fixed name, so the next save removes one that a killed app left. */
    private static synchronized void replace(File file, byte[] content) throws IOException {
        File partial = new File(file.getAbsoluteFile().getParentFile(), "." + file.getName() + ".partial");
        try {
            try (FileOutputStream output = new FileOutputStream(partial)) {
                output.write(content);
                output.getFD().sync();
            }
            if (!partial.renameTo(file)) throw new IOException("cannot replace " + file);
        } finally {
            partial.delete();
        }
    }

    private static native long open(byte[] model);

    private static native void free(long handle);

    private static native int classes(long handle);

    private static native int fingerprint(long handle);

    private static native byte[] label(long handle, int index);

    private static native void convert(long handle, int format, ByteBuffer pixels, ByteBuffer u, ByteBuffer v,
            int width, int height, int rowStride, int uvRowStride, int uvPixelStride, int quarterTurns);

    private static native boolean step(long handle, float[] logits);

    private static native void teach(long handle, byte[] label);

    private static native boolean spotCheck(long handle, int truth);

    private static native boolean forget(long handle, byte[] label);

    private static native boolean undo(long handle);

    private static native int lessons(long handle);

    private static native void reset(long handle);

    private static native byte[] state(long handle);

    private static native void resume(long handle, byte[] state);

    private static native byte[] report(long handle, byte[] deviceName, long milliseconds);
}
