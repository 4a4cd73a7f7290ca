"""Writes a few Keras models to formats/ as .keras, .tflite and .onnx, with Keras's own results.

It needs TensorFlow, Keras 3 and tf2onnx, which the tests do not.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

FOLDER = Path(__file__).parent / "formats"
SHAPE = 2, 6, 5


def tagger(x):
    x = layers.Dense(4, activation="tanh")(x)
    x = layers.LSTM(6, return_sequences=True)(x)
    x = layers.GRU(5, return_sequences=True)(x)
    return layers.Dense(3, activation="sigmoid")(x)


def classifier(x):
    x = layers.Conv1D(4, 3, activation="relu")(x)
    x = layers.Dense(4, activation="relu")(layers.GRU(6)(x))
    return layers.Dense(3, activation="softmax")(x)


def both_ways(x):
    return layers.Dense(2)(layers.Bidirectional(layers.LSTM(4))(x))


def normalised(x):
    x = layers.LayerNormalization()(layers.LSTM(6, return_sequences=True)(x))
    return layers.TimeDistributed(layers.Dense(2))(layers.SimpleRNN(4, return_sequences=True)(x))


def main():
    rng = np.random.default_rng(0)
    data = rng.normal(size=SHAPE).astype(np.float32)
    for build in (tagger, classifier, both_ways, normalised):
        x, stem = keras.Input(batch_shape=SHAPE, name="x"), FOLDER / build.__name__
        model = keras.Model(x, build(x))
        model.set_weights([rng.normal(scale=0.4, size=w.shape) for w in model.get_weights()])
        np.savez(stem.with_suffix(".npz"), x=data, y=model(data).numpy())
        model.save(stem.with_suffix(".keras"))
        model.export(str(stem.with_suffix(".onnx")), format="onnx")
        lite = tf.lite.TFLiteConverter.from_keras_model(model).convert()
        stem.with_suffix(".tflite").write_bytes(lite)


if __name__ == "__main__":
    main()
