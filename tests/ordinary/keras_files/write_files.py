"""Writes the TFLite files beside it, with random weights. It needs TensorFlow, which bitfleet does not."""

from pathlib import Path

import keras
import tensorflow as tf
from keras import layers


def flattened():
    """The shape of Edge Impulse's small classifiers."""
    return keras.Sequential(
        [
            layers.Input((12, 20, 1)),
            layers.Conv2D(8, 3, padding="same", activation="relu"),
            layers.MaxPool2D(2, 2, "same"),
            layers.Conv2D(8, 3, padding="same", activation="relu"),
            layers.AveragePooling2D(3, 2, "same"),
            layers.Flatten(),
            layers.Dense(16, activation="relu"),
            layers.Dense(4, activation="softmax"),
        ]
    )


def mobilenet():
    """A block of Keras's MobileNetV3, under the head that Teachable Machine adds."""

    def gate(x):
        return layers.ReLU(6)(x + 3) * (1 / 6)

    image = layers.Input((21, 16, 3))
    x = layers.Conv2D(8, 3, 2, "same", activation="hard_swish")(layers.Rescaling(1 / 127.5, -1)(image))
    x = layers.DepthwiseConv2D(3, 2)(layers.ZeroPadding2D(((1, 1), (0, 1)))(x))
    x = layers.ReLU(6)(layers.BatchNormalization(beta_initializer="uniform")(x))
    x = x * gate(layers.Conv2D(8, 1)(layers.GlobalAveragePooling2D(keepdims=True)(x)))
    x = layers.GlobalAveragePooling2D()(x + layers.Conv2D(8, 1)(x * gate(x)))
    x = layers.Dense(10, activation="relu")(x)
    return keras.Model(image, layers.Dense(4, activation="softmax", use_bias=False)(x))


def shuffled(side):
    def shuffle(x):
        batch, height, width, _ = tf.unstack(tf.shape(x))
        groups = tf.transpose(tf.reshape(x, [batch, height, width, 2, 6]), [0, 1, 2, 4, 3])
        return tf.reshape(groups, [batch, height, width, 12])

    image = layers.Input((side, side, 3))
    x = layers.Conv2D(12, 3, 2, "same")(layers.Rescaling(1 / 255)(image)[..., ::-1])
    left, right = keras.ops.split(layers.PReLU("uniform", shared_axes=[1, 2])(x), 2, -1)
    x = layers.Concatenate()([left, layers.LeakyReLU(0.1)(layers.Conv2D(6, 3, padding="same")(right))])
    x = layers.Lambda(shuffle, lambda shape: shape)(x)
    thirds = layers.Lambda(lambda x: tf.split(x, [4, -1, 4], -1), lambda shape: [(*shape[:3], 4)] * 3)(x)
    x = layers.SeparableConv2D(8, 3, depth_multiplier=2, activation="swish")(sum(thirds, x[..., 2:6]))
    x = layers.GlobalMaxPooling2D()(layers.Conv2D(8, 1, groups=2)(x))
    return keras.Model(image, layers.Dense(1, activation="sigmoid")(x))


def write(name, model, weights=None):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if weights is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16] if weights == "float16" else []
    Path(__file__).with_name(f"{name}.tflite").write_bytes(converter.convert())


keras.utils.set_random_seed(0)
write("flattened", flattened())
write("int8-weights", flattened(), "int8")
write("mobilenet-float16", mobilenet(), "float16")
write("shuffled", shuffled(16))
write("shuffled-any-size", shuffled(None))
