// Stand-ins for what the Kotlin recipes use of an activity and of CameraX, as its reference describes it.
import java.io.File
import java.nio.ByteBuffer
import java.util.concurrent.Executor

class PlaneProxy(val buffer: ByteBuffer, val rowStride: Int, val pixelStride: Int)

class ImageInfo(val rotationDegrees: Int)

class ImageProxy(val width: Int, val height: Int, bytes: Int) : AutoCloseable {
    val planes = Array(3) { PlaneProxy(ByteBuffer.allocateDirect(bytes), width, if (it == 0) 1 else 2) }
    val imageInfo = ImageInfo(90)

    override fun close() = println("closed")
}

fun interface Analyzer {
    fun analyze(image: ImageProxy)
}

class ImageAnalysis {
    /** One frame, and one whose buffers are too short. */
    fun setAnalyzer(executor: Executor, analyzer: Analyzer) = executor.execute {
        for (bytes in listOf(64 * 48, 5)) {
            runCatching { analyzer.analyze(ImageProxy(64, 48, bytes)) }.onFailure { println("refused") }
        }
    }
}

val imageAnalysis = ImageAnalysis()
val executor = Executor { it.run() }
val filesDir = File(".")

fun show(label: String, confidence: Float) = check(label.isNotEmpty() && confidence <= 1)
