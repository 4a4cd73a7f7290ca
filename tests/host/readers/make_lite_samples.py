"""Write samples/lite_*: small models from the TFLite converter, with their results.

Needs tensorflow and tf_keras, which the tests do not. Run: python make_lite_samples.py [NAME...]
"""

import sys

import numpy as np
import tensorflow as tf
import tf_keras as keras2
from keras_models import STEPS, chain
from make_keras_samples import SAMPLES, build, save_results


def lite_stack(k, L):
    return chain(
        k,
        L.Dense(5, activation="relu"),
        L.LSTM(4, return_sequences=True),
        L.LSTM(3, return_sequences=True),
        L.Dense(2, activation="sigmoid"),
        batch_size=3,
    )


def lite_classifier(k, L):
    return chain(
        k,
        L.Embedding(11, 4),
        L.Bidirectional(L.LSTM(3, return_sequences=True)),
        L.LSTM(3),
        L.Dense(5, activation="tanh"),
        L.Dense(3, activation="softmax"),
        shape=(STEPS,),
        dtype="int32",
        batch_size=3,
    )


def lite_front_end(k, L):
    return chain(
        k,
        L.Conv1D(4, 3, padding="causal", activation="relu"),
        L.BatchNormalization(),
        L.MaxPooling1D(2),
        L.Bidirectional(L.LSTM(3, return_sequences=True), merge_mode="ave"),
        L.LayerNormalization(),
        L.GlobalAveragePooling1D(),
        L.Dense(2),
        batch_size=3,
    )


def lite_time_distributed(k, L):
    layers = (L.LSTM(4, return_sequences=True), L.TimeDistributed(L.Dense(2)))
    return chain(k, *layers, batch_size=1)


def lite_half(k, L):
    return chain(k, L.LSTM(40), L.Dense(30), batch_size=1)


def lite_quantised(k, L):
    return chain(k, L.LSTM(40), L.Dense(30), batch_size=1)


def lite_gru(k, L):
    return chain(k, L.GRU(2), batch_size=1)


TFLITE = (lite_stack, lite_classifier, lite_front_end, lite_time_distributed, lite_half)
TFLITE += (lite_quantised, lite_gru)


def save_tflite(make, name):
    model, inputs = build(keras2, make, np.random.default_rng(0))
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if make in (lite_half, lite_quantised):
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if make is lite_half:
        converter.target_spec.supported_types = [tf.float16]
    content = converter.convert()
    (SAMPLES / f"{name}.tflite").write_bytes(content)
    outputs = tf.lite.Interpreter(model_content=content).get_signature_runner()(**inputs)
    save_results(SAMPLES / name, inputs, outputs, f"tf.lite {tf.__version__}")


if __name__ == "__main__":
    SAMPLES.mkdir(exist_ok=True)
    for make in TFLITE:
        if make.__name__ in (sys.argv[1:] or [make.__name__]):
            save_tflite(make, make.__name__)
