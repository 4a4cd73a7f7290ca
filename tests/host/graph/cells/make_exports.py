"""Write exports/: Keras models as the TFLite converter and tf2onnx write them, with their results.

Needs tensorflow, tf_keras, tf2onnx and ai-edge-litert, which the tests do not. A file is named
MODEL-KERAS[-OPTION].SUFFIX. Run: python make_exports.py FOLDER NAME...
"""

import json
import sys
from pathlib import Path

import keras as keras3
import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx
import tf_keras as keras2
from ai_edge_litert.interpreter import Interpreter

STEPS, WIDTH, CALLS = 6, 4, 4
SEQUENCES = {"return_sequences": True}
MODELS = {}


def model(make):
    MODELS[make.__name__] = make
    return make


class Maker:
    """Keras 2 or 3, with the options that every input and recurrent layer is to have."""

    def __init__(self, keras, options):
        self.keras, self.options = keras, options
        self.batch = 3 if "batch" in options else None if "open" in options else 1
        self.steps = None if "time" in options else STEPS

    def __getattr__(self, name):
        layer = getattr(self.keras.layers, name)
        if name in ("LSTM", "GRU", "SimpleRNN") and "unrolled" in self.options:
            return lambda *args, **kwargs: layer(*args, **kwargs, unroll=True)
        return layer

    def input(self, *shape, name="x", dtype="float32"):
        shape = shape or (self.steps, WIDTH)
        return self.keras.Input(shape, batch_size=self.batch, name=name, dtype=dtype)

    def chain(self, *layers, x=None):
        y = x = self.input() if x is None else x
        for layer in layers:
            y = layer(y)
        return self.keras.Model(x, y)

    def stack(self, parts, axis):
        return (self.keras.ops if self.keras is keras3 else tf).stack(parts, axis)


@model
def stack(k):
    return k.chain(
        k.Dense(6, activation="relu"),
        k.LSTM(5, **SEQUENCES),
        k.GRU(4, **SEQUENCES),
        k.GRU(5, reset_after=False, **SEQUENCES),
        k.SimpleRNN(6, **SEQUENCES),
        k.Dense(3),
    )


@model
def last(k):
    x = k.input()
    layers = [k.LSTM(5), k.GRU(4), k.GRU(3, reset_after=False), k.SimpleRNN(4)]
    return k.keras.Model(
        x, k.Dense(3, activation="softmax")(k.Concatenate()([f(x) for f in layers]))
    )


@model
def no_bias(k):
    options = {"use_bias": False, **SEQUENCES}
    return k.chain(
        k.LSTM(4, **options),
        k.GRU(4, **options),
        k.GRU(4, reset_after=False, **options),
        k.SimpleRNN(4, **options),
    )


@model
def size_one(k):
    layers = [k.LSTM(1, **SEQUENCES), k.GRU(1, **SEQUENCES), k.SimpleRNN(1, **SEQUENCES)]
    return k.chain(*layers, k.GRU(1, reset_after=False), x=k.input(k.steps, 1))


@model
def both_ways(k):
    return k.chain(
        k.Bidirectional(k.LSTM(3, **SEQUENCES)),
        k.SimpleRNN(4, go_backwards=True, **SEQUENCES),
        k.Bidirectional(k.GRU(3)),
        k.Dense(2),
    )


@model
def hard(k):
    options = {"recurrent_activation": "hard_sigmoid", **SEQUENCES}
    return k.chain(
        k.LSTM(5, **options),
        k.GRU(3, **options),
        k.GRU(4, activation="linear", reset_after=False, recurrent_activation="hard_sigmoid"),
        k.Dense(1, activation="sigmoid"),
    )


@model
def relu(k):
    x, options = k.input(), {"activation": "relu", **SEQUENCES}
    layers = [k.LSTM(5, **options), k.GRU(3, **options), k.SimpleRNN(4, **options)]
    layers += [k.GRU(3, reset_after=False, **options), k.LSTM(3, activation="relu6")]
    return k.keras.Model(x, [layer(x) for layer in layers])


@model
def linear(k):
    x, options = k.input(), {"activation": None, **SEQUENCES}
    layers = [k.LSTM(5, **options), k.GRU(3, **options), k.SimpleRNN(3, **options)]
    layers += [k.GRU(3, reset_after=False, **options), k.LSTM(2, activation="sigmoid")]
    return k.keras.Model(x, [layer(x) for layer in layers])


@model
def odd_gates(k):
    x = k.input()
    layers = [k.LSTM(3, recurrent_activation="relu"), k.LSTM(3, recurrent_activation="tanh")]
    layers += [k.GRU(3, recurrent_activation="relu"), k.LSTM(2, recurrent_activation=None)]
    layers += [k.GRU(3, recurrent_activation="tanh", reset_after=False)]
    return k.keras.Model(x, [layer(x) for layer in layers])


@model
def dropout(k):
    """Recurrent dropout makes Keras multiply by each gate's weights apart."""
    options = {"dropout": 0.2, "recurrent_dropout": 0.2, **SEQUENCES}
    return k.chain(
        k.LSTM(5, **options), k.GRU(4, **options), k.GRU(3, reset_after=False, **options)
    )


@model
def elu(k):
    return k.chain(k.LSTM(3, activation="elu"))


@model
def softsign(k):
    return k.chain(k.GRU(3, activation="softsign"))


@model
def state(k):
    x, h, c, g = k.input(), k.input(5, name="h"), k.input(5, name="c"), k.input(3, name="g")
    y, *states = k.LSTM(5, return_state=True, **SEQUENCES)(x, initial_state=[h, c])
    y, last = k.GRU(3, return_state=True, **SEQUENCES)(y, initial_state=[g])
    return k.keras.Model([x, h, c, g], [k.Dense(2)(y), *states, last])


@model
def encoder_decoder(k):
    x = k.input()
    code, *states = k.LSTM(3, return_state=True)(x)
    y = k.LSTM(3, **SEQUENCES)(k.RepeatVector(STEPS)(code), initial_state=states)
    return k.keras.Model(x, k.TimeDistributed(k.Dense(2))(y))


@model
def masked(k):
    x = k.input()
    kept = k.Masking()(x)
    first = k.LSTM(3, **SEQUENCES)(kept)
    zeroed = k.GRU(3, zero_output_for_mask=True, **SEQUENCES)(first)
    backwards = k.SimpleRNN(3, go_backwards=True, **SEQUENCES)(kept)
    return k.keras.Model(x, [first, zeroed, backwards, *k.GRU(2, return_state=True)(kept)])


@model
def words(k):
    return k.chain(
        k.Embedding(11, 4, mask_zero=True),
        k.Bidirectional(k.LSTM(3, **SEQUENCES)),
        k.Bidirectional(k.GRU(3)),
        k.Dense(3, activation="softmax"),
        x=k.input(k.steps, dtype="int32"),
    )


@model
def stateful(k):
    options = {"stateful": True, **SEQUENCES}
    return k.chain(k.LSTM(5, **options), k.GRU(3, **options), k.Dense(2))


@model
def stateful_step(k):
    layers = [k.LSTM(5, stateful=True, **SEQUENCES), k.GRU(3, stateful=True)]
    return k.chain(*layers, k.Dense(2), x=k.input(1, WIDTH))


@model
def frame(k):
    """One frame a call through two LSTMs, whose four states share a tensor."""
    x, packed = k.input(1, WIDTH), k.input(2, 5, 2, name="state")
    y, states = k.LayerNormalization()(x), []
    for index in range(2):
        initial = [packed[:, index, :, 0], packed[:, index, :, 1]]
        y, *last = k.LSTM(5, return_state=True, **SEQUENCES)(y, initial_state=initial)
        states.append(k.stack(last, -1))
    mask = k.Dense(WIDTH, activation="sigmoid")(y)
    return k.keras.Model([x, packed], [k.Multiply()([x, mask]), k.stack(states, 1)])


@model
def frame_gru(k):
    x, h, g = k.input(1, WIDTH), k.input(4, name="h"), k.input(4, name="g")
    y, new_h = k.GRU(4, return_state=True, **SEQUENCES)(x, initial_state=[h])
    y, new_g = k.SimpleRNN(4, return_state=True)(y, initial_state=[g])
    return k.keras.Model([x, h, g], [k.Dense(2)(y), new_h, new_g])


@model
def wide(k):
    """The converter quantises only tensors of 1,024 values or more."""
    layers = [k.Conv1D(32, 2), k.LSTM(32, **SEQUENCES), k.GRU(20), k.Dense(52)]
    return k.chain(k.Embedding(64, 16), *layers, x=k.input(k.steps, dtype="int32"))


@model
def spotter(k):
    return k.chain(
        k.Reshape((STEPS, WIDTH, 1)),
        k.Conv2D(3, (3, 2), padding="same", activation="relu"),
        k.BatchNormalization(),
        k.DepthwiseConv2D(2, depth_multiplier=2, padding="same", strides=2),
        k.ZeroPadding2D(1),
        k.AveragePooling2D(2, 1, padding="same"),
        k.MaxPooling2D((1, 2)),
        k.UpSampling2D((2, 1)),
        k.Conv2DTranspose(2, (3, 1), strides=(2, 1), padding="same"),
        k.Reshape((-1, 4)),
        k.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="swish"),
        k.PReLU(shared_axes=[1]),
        k.GRU(4, **SEQUENCES),
        k.LeakyReLU(),
        k.Activation("gelu"),
        k.Flatten(),
        k.Dense(3, activation="softplus"),
    )


@model
def attention(k):
    x = k.input()
    y = k.GRU(4, **SEQUENCES)(x)
    y = k.LayerNormalization()(k.Add()([y, k.MultiHeadAttention(2, 3)(y, y)]))
    pooled = [k.GlobalAveragePooling1D()(y), k.GlobalMaxPooling1D()(k.Attention()([y, x]))]
    return k.keras.Model(x, k.Dense(2)(k.Concatenate()(pooled)))


@model
def cells(k):
    return k.chain(k.RNN([k.LSTMCell(3), k.GRUCell(4)], **SEQUENCES))


@model
def convlstm(k):
    """Its first loop has no matrix product, and stays on the host."""
    layers = [k.ConvLSTM1D(2, 2, **SEQUENCES), k.Reshape((5, -1)), k.GRU(3)]
    return k.chain(*layers, x=k.input(5, 3, 1))


def inputs_for(made, random):
    inputs = {}
    for tensor in made.inputs:
        shape = [size or (3, STEPS)[axis] for axis, size in enumerate(tensor.shape)]
        is_words = "int" in str(tensor.dtype)
        value = random.integers(1, 11, shape) if is_words else random.normal(size=shape)
        if tensor.name == "x" and shape[1] == STEPS:  # padding at the start, middle and end
            value[0, 0] = value[0, 3] = value[-1, -1] = 0
        inputs[tensor.name] = value.astype(np.int32 if is_words else np.float32)
    return inputs


def to_tflite(made, options, path, calls):
    converter = tf.lite.TFLiteConverter.from_keras_model(made)
    if options & {"half", "quantised", "integer"}:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if "half" in options:
        converter.target_spec.supported_types = [tf.float16]
    if "integer" in options:
        converter.representative_dataset = lambda: (list(each.values()) for each in calls)
    if "flex" in options:  # what the converter's own error advises for an open batch size
        converter.target_spec.supported_ops = [
            tf.lite.OpsSet.TFLITE_BUILTINS,
            tf.lite.OpsSet.SELECT_TF_OPS,
        ]
        converter._experimental_lower_tensor_list_ops = False
    path.write_bytes(converter.convert())
    if "flex" not in options:
        runner = Interpreter(str(path)).get_signature_runner()
        return [runner(**inputs) for inputs in calls], "LiteRT"
    # LiteRT's wheel cannot run TensorFlow's operators, so these results are Keras's.
    names = tf.lite.Interpreter(str(path)).get_signature_list()["serving_default"]["outputs"]
    if isinstance(made, keras2.Model):
        names = made.output_names
    values = list(calls[0].values())
    results = tf.nest.flatten(made(values if len(values) > 1 else values[0]))
    return [dict(zip(names, results, strict=True))], "Keras"


def to_onnx(made, options, path, calls):
    if isinstance(made, keras3.Model):
        values = list(calls[0].values())
        made(values if len(values) > 1 else values[0])
    specs = [tf.TensorSpec(x.shape, x.dtype, x.name) for x in made.inputs]
    if isinstance(made, keras3.Model):
        call = tf.function(lambda *xs: made(list(xs) if len(xs) > 1 else xs[0]))
        tf2onnx.convert.from_function(call, specs, output_path=str(path))
    else:
        tf2onnx.convert.from_keras(made, specs, output_path=str(path))
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, calls[0]), strict=True))], "onnxruntime"


def export(path):
    name, version, *options = path.stem.split("-")
    keras, random = {"keras2": keras2, "keras3": keras3}[version], np.random.default_rng(0)
    keras.backend.clear_session()
    made = MODELS[name](Maker(keras, options))
    for weight in made.trainable_weights:
        bound = min(0.6, 2 / np.sqrt(weight.shape[0]))
        weight.assign(random.uniform(-bound, bound, weight.shape).astype(np.float32))
    if path.suffix == ".keras":  # only to compare plans with
        made.save(path)
        return
    calls = [inputs_for(made, random) for _ in range(CALLS if "stateful" in name else 1)]
    convert = to_tflite if path.suffix == ".tflite" else to_onnx
    results, runtime = convert(made, set(options), path, calls)
    attrs = {"producer": f"{keras.__name__} {keras.__version__}, results from {runtime}"}
    kinds = (keras.layers.LSTMCell, keras.layers.GRUCell, keras.layers.SimpleRNNCell)
    attrs["recurrent_layers"] = sum(isinstance(each, kinds) for each in made._flatten_layers())
    if len(calls) > 1:
        attrs["calls"] = len(calls)
    if "quantised" in options:  # LiteRT also quantises the activations
        attrs["tolerance"] = 0.03
    arrays = {
        f"{side}.{key}": np.stack([each[key] for each in values]) if len(calls) > 1 else value
        for side, values in (("in", calls), ("out", results))
        for key, value in values[0].items()
    }
    np.savez_compressed(f"{path}.io.npz", attrs=json.dumps(attrs), **arrays)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        export(Path(sys.argv[1], name))
