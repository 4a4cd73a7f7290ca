"""Write samples/keras*: small models that Keras saved, with its results for them.

Needs TensorFlow, which the tests do not. Keras's releases differ in masks and in where weights go,
so a sample's name says which one made it, and this script runs under any of them:

    python make_keras_samples.py keras|tf_keras|tensorflow.keras MODEL.keras MODEL.h5 ...
"""

import importlib
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import keras_models
import numpy as np
import tensorflow as tf
from keras_models import STEPS

SAMPLES = Path(__file__).with_name("samples")
GRAPH_MODE = tf.__version__.startswith("1")


def fresh_session(k):
    k.backend.clear_session()
    if GRAPH_MODE:  # lets CuDNN's layers be built and saved without a GPU
        options = tf.GraphOptions(place_pruned_graph=True)
        k.backend.set_session(tf.Session(config=tf.ConfigProto(graph_options=options)))


def build(k, make, random):
    fresh_session(k)
    model = make(k, k.layers)
    assign = k.backend.set_value if GRAPH_MODE else lambda weight, value: weight.assign(value)
    for weight in model.weights:
        value = random.uniform(-0.8, 0.8, tuple(map(int, weight.shape))).astype(np.float16)
        assign(weight, np.abs(value) + 0.5 if "variance" in weight.name else value)
    inputs = {}
    for tensor in model.inputs:
        sizes = tf.TensorShape(tensor.shape).as_list()
        shape = [size or (3, STEPS)[axis] for axis, size in enumerate(sizes)]
        if "int" in str(tensor.dtype) or make is keras_models.tagger:
            value = random.integers(1, 11, shape).astype(np.int32)
            value[..., 3:] *= len(shape) == 2  # words are shorter than their room
        else:
            value = random.normal(size=shape).astype(np.float16).astype(np.float32)
        if shape[:2] == [3, STEPS]:  # padding at the start, in the middle and at the end
            value[0, :2] = value[1, 3] = value[1, 5:] = value[2, -1] = 0
            value[0, 4] = value[2, 2] = 1
        inputs["input" if make is keras_models.tagger else tensor.name.split(":")[0]] = value
    return model, inputs


def save_results(path, inputs, outputs, producer):
    arrays = {f"in.{key}": value for key, value in inputs.items()}
    arrays.update({f"out.{key}": np.asarray(value) for key, value in outputs.items()})
    attrs = json.dumps({"producer": producer})
    np.savez_compressed(path.with_suffix(".io.npz"), attrs=attrs, **arrays)


def save_small(model, path):
    if path.suffix == ".h5":
        model.save(str(path))
        return
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        saved = zipfile.ZipFile(f"{folder}/model.keras")
        with saved, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as small:
            for member in saved.namelist():
                small.writestr(member, saved.read(member))


def results_of(model, inputs):
    values = [value if GRAPH_MODE else tf.constant(value) for value in inputs.values()]
    run = model.predict if GRAPH_MODE else model
    return dict(enumerate(tf.nest.flatten(run(values if len(values) > 1 else values[0]))))


def save(k, name):
    make = getattr(keras_models, Path(name).stem)
    release = "_".join(k.__version__.split(".")[:2]) + "_tf" * k.__version__.endswith("tf")
    path = SAMPLES / f"keras{release}_{name}"
    model, inputs = build(k, make, np.random.default_rng(0))
    save_small(model, path)
    if make is keras_models.cudnn:
        fresh_session(k)
        model = make(k, k.layers, twin=True)
        model.load_weights(str(path))
    outputs = results_of(model, inputs)
    if make is keras_models.stateful:
        outputs["second_call"] = results_of(model, inputs)[0]
    save_results(path, inputs, outputs, f"{sys.argv[1]} {k.__version__}")


if __name__ == "__main__":
    for name in sys.argv[2:]:
        save(importlib.import_module(sys.argv[1]), name)
