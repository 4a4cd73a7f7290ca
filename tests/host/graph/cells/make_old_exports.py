"""Write the files in exports/ that come from TensorFlow 2.4, as many published ones do.

Needs Python 3.8, tensorflow 2.4 and tf2onnx 1.16. A file is named MODEL-tf24[-ROUTE].SUFFIX, where
an ONNX file's route is by way of TFLite (lite) or of TensorFlow 1's loops (graph).
Run: python make_old_exports.py FOLDER NAME...
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx
from tensorflow import keras
from tensorflow.keras import layers

STEPS, WIDTH = 6, 4
HARD = {"recurrent_activation": "hard_sigmoid", "reset_after": False, "implementation": 1}
MODELS = {
    "wake_word": lambda: [layers.GRU(5, activation="linear", dropout=0.2, **HARD), layers.Dense(1)],
    "signs": lambda: [layers.LSTM(5, "relu", return_sequences=True), layers.LSTM(3, "relu")],
    "stack": lambda: [
        layers.LSTM(5, return_sequences=True),
        layers.GRU(4, return_sequences=True),
        layers.Dense(2),
    ],
    "masked": lambda: [layers.Masking(), layers.Bidirectional(layers.GRU(3)), layers.Dense(2)],
}


def build(name, random):
    made = keras.Sequential([keras.Input((STEPS, WIDTH), name="x"), *MODELS[name]()])
    made.set_weights([random.uniform(-0.6, 0.6, each.shape) for each in made.get_weights()])
    return made


def run_tflite(path, x):
    interpreter = tf.lite.Interpreter(str(path))
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.allocate_tensors()
    interpreter.set_tensor(source["index"], x)
    interpreter.invoke()
    # This release's interpreter does not show the signature, where a file has one.
    names = (
        ("x", "dense") if "serving_default" in source["name"] else (source["name"], result["name"])
    )
    return *names, interpreter.get_tensor(result["index"])


def write_from_graph(name, random, path):
    tf.compat.v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        output = build(name, random).output
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), [output.op.name]
        )
    tf.compat.v1.enable_control_flow_v2()
    names = {"input_names": ["x:0"], "output_names": [output.name]}
    tf2onnx.convert.from_graph_def(frozen, **names, output_path=str(path))


def export(path, scratch):
    name, _, *route = path.stem.split("-")
    random = np.random.default_rng(0)
    x = random.normal(size=(1, STEPS, WIDTH)).astype(np.float32)
    x[0, 0] = x[0, 3] = 0
    keras.backend.clear_session()
    lite = path if path.suffix == ".tflite" else scratch / "model.tflite"
    if route == ["graph"]:
        write_from_graph(name, random, path)
    elif route == ["lite"] or path == lite:
        lite.write_bytes(tf.lite.TFLiteConverter.from_keras_model(build(name, random)).convert())
        if route:
            tf2onnx.convert.from_tflite(str(lite), output_path=str(path))
    else:
        tf2onnx.convert.from_keras(build(name, random), output_path=str(path))
    if path == lite:
        source, result, y = run_tflite(path, x)
    else:
        options = onnxruntime.SessionOptions()  # this release fails to optimise some of these
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(str(path), options)
        source, result = session.get_inputs()[0].name, session.get_outputs()[0].name
        (y,) = session.run(None, {source: x})
    count = 1 if name == "wake_word" else 2
    attrs = json.dumps({"producer": f"TensorFlow {tf.__version__}", "recurrent_layers": count})
    np.savez_compressed(f"{path}.io.npz", attrs=attrs, **{f"in.{source}": x, f"out.{result}": y})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for each in sys.argv[2:]:
            export(Path(sys.argv[1], each), Path(folder))
