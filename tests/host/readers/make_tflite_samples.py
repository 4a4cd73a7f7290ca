"""Write tflite/: files that between them use each translated operator, with LiteRT's results.

Needs tensorflow and ai-edge-litert, which the tests do not. Today's converter writes none of the
fused operators but one, so those files are put together here. Run: python make_tflite_samples.py
"""

import json
import tempfile
from pathlib import Path

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

FOLDER = Path(__file__).with_name("tflite")
STEPS, BATCH, WIDTH, UNITS = 5, 2, 3, 4
random = np.random.default_rng(0)


def noise(*shape):
    return random.uniform(-0.9, 0.9, shape).astype(np.float32)


def arithmetic(x, y, n):
    """``x`` and ``y`` are [2, 4, 6, 2], and ``n`` is four small integers of either sign."""
    positive, high = tf.abs(x) + 0.1, x > y
    return [
        *(f(x * 4) for f in (tf.math.ceil, tf.floor, tf.round, tf.sign, tf.sin, tf.cos, tf.exp)),
        *(f(x * 8) for f in (tf.nn.elu, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.log_softmax)),
        *(f(positive) for f in (tf.math.log, tf.sqrt, tf.math.rsqrt, tf.square, tf.negative)),
        *(f(y, positive) for f in (tf.divide, tf.math.floordiv, tf.math.floormod, tf.minimum)),
        *(f(x, y) for f in (tf.maximum, tf.math.squared_difference, tf.less, tf.less_equal)),
        *(f(n, 3) for f in (tf.math.floordiv, tf.math.floormod, tf.equal, tf.not_equal)),
        *(f(x, [1, -1]) for f in (tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min)),
        *(f(high, -1, keepdims=True) for f in (tf.reduce_any, tf.reduce_all)),
        *(f(high, x >= 0) for f in (tf.logical_and, tf.logical_or, tf.math.logical_xor)),
        tf.nn.gelu(x, approximate=True),
        *(tf.clip_by_value(v, low, 1) for v in (x * 3, tf.sin(x * 3)) for low in (-1, 0)),
        *tf.math.top_k(x[..., 0], 2),
        x * tf.nn.relu6(x + 3) * (1 / 6),
        tf.pow(positive, y),
        tf.add_n([x, y, positive]),
        tf.argmax(x, 1),
        tf.argmin(x, -2, tf.int32),
        tf.cast(x * 5, tf.int32),
        tf.cumsum(x, 2, exclusive=True, reverse=True),
        tf.math.l2_normalize(x, -1),
        tf.matmul(x, y, transpose_a=True),
        tf.matmul(x[0, 0], y[0, 1], transpose_b=True),
        tf.nn.softmax(x * 0.5),
        tf.one_hot(n, 5, 2.0, -1.0, axis=0),
        tf.where(high, x, 0.5),
        tf.compat.v1.where(n > 0, x[0], y[0]),
    ]


def arranging(x, y, n):
    at = tf.abs(n[0]) % 3
    return [
        *(x[..., ::-1], x[1, :, None, -2], x[:, 3:0:-2], x[:, at], x[:, :, at : at + 2], x[:1]),
        *tf.split(x, [1, -1, 2], 2),
        *tf.split(y, 2, -1),
        *tf.unstack(x, axis=-1),
        *(tf.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]], mode) for mode in ("CONSTANT", "REFLECT")),
        tf.pad(x, [[0, 0], [at, 0], [0, 1], [0, 0]], constant_values=2.0),
        tf.slice(x, [0, 1, 2, 0], [-1, 2, -1, 1]),
        tf.slice(x, [0, at, 0, 0], [1, -1, at + 1, -1]),
        tf.stack([x, y], 2),
        tf.concat([x, y], 1),
        tf.reshape(x, [2, -1, 3]),
        tf.reshape(x[:1, :, 0], [4, 1, 2]),
        tf.reverse(x, [1, -2]),
        tf.reverse_sequence(x, tf.abs(n[:2]) % 4 + 1, 1, 0),
        tf.transpose(x, [2, 0, 3, 1]),
        tf.tile(x, [1, 2, 1, 3]),
        tf.gather(x, tf.abs(n), axis=2),
        tf.gather(noise(7, 3), tf.abs(n)),
        tf.gather_nd(x, tf.reshape(tf.abs(n) % 2, [2, 2])),
        tf.broadcast_to(x[0, 0], [at + 1, 6, 2]),
        tf.fill([at + 1, 2], x[0, 0, 0, 0]),
        tf.zeros_like(x[:, : at + 1]),
        tf.squeeze(tf.expand_dims(x[:, : at + 1], -1), -1),
        tf.range(at, 9, 2),
        tf.where(n > 0),
        tf.cond(n[1] > 0, lambda: x + y, lambda: tf.sin(x)),
        tf.while_loop(lambda i, v: i < at + 2, lambda i, v: (i + 1, v * y + 1), [0, x])[1],
    ]


def windows(x, y, n):
    def transposed(window, stride, padding):
        sizes = [s * stride + (padding == "VALID") * max(window - stride, 0) for s in (4, 6)]
        kernel = noise(window, window, 3, 2)
        return tf.nn.conv2d_transpose(x, kernel, [2, *sizes, 3], stride, padding) + noise(3)

    blocks = tf.space_to_batch(x, [2, 3], [[1, 1], [0, 3]])
    modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    resizers = [tf.compat.v1.image.resize_bilinear, tf.compat.v1.image.resize_nearest_neighbor]
    return [
        *(tf.nn.conv2d(x, noise(3, 2, 2, 3), s, p) for s in (1, 2) for p in ("SAME", "VALID")),
        *(pool(x, (2, 3), 2, "SAME") for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)),
        *(transposed(*each) for each in [(3, 2, "SAME"), (2, 3, "SAME"), (3, 2, "VALID")]),
        *(resize(y, [7, 4], **mode) for resize in resizers for mode in modes),
        tf.nn.relu6(tf.nn.conv2d(x * 9, noise(2, 2, 2, 3), 1, "SAME", dilations=2)),
        tf.nn.conv2d(x, noise(2, 2, 1, 4), 1, "VALID"),
        tf.nn.depthwise_conv2d(x, noise(2, 3, 2, 2), [1, 1, 1, 1], "SAME"),
        tf.nn.avg_pool2d(x, 3, 1, "SAME"),
        blocks,
        tf.batch_to_space(tf.cumsum(blocks), [2, 3], [[0, 1], [2, 0]]),
    ]


def spectra(x, y, n):
    frames = tf.signal.stft(tf.reshape(x, [2, 48]), 12, 6, 16)
    return [tf.abs(frames), tf.math.real(frames), tf.math.imag(tf.signal.rfft(y[..., 0], [4]))]


def convert(function):
    def with_a_cell(x, y, n, h):
        return [*function(x, y, n), tf.tanh(x[0, 0, :1] @ noise(2, 3) + h @ noise(3, 3))]

    inputs = {"x": noise(2, 4, 6, 2), "y": noise(2, 4, 6, 2), "n": np.int32([-4, 5, 3, 0])}
    inputs["h"] = noise(1, 3)
    specs = [tf.TensorSpec(value.shape, value.dtype, name) for name, value in inputs.items()]
    module = tf.Module()
    module.call = tf.function(with_a_cell, input_signature=specs)
    concrete = [module.call.get_concrete_function()]
    content = tf.lite.TFLiteConverter.from_concrete_functions(concrete, module).convert()
    save(function.__name__, content, [inputs])


def one_cell_converted_in_several_ways():
    w, r = noise(32, 32) * (random.random((32, 32)) < 0.1), noise(32, 32) / 4
    inputs = {"x": noise(1, 32), "h": noise(1, 32)}
    specs = [tf.TensorSpec([1, 32], name=name) for name in inputs]

    def converted(signatures, head=tf.identity, **options):
        module = tf.Module()
        module.call = tf.function(lambda x, h: head(tf.tanh(x @ w + h @ r)), input_signature=specs)
        with tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(module, folder, dict.fromkeys(signatures, module.call))
            converter = tf.lite.TFLiteConverter.from_saved_model(folder)
            vars(converter).update(options)
            return converter.convert()

    save("cell", converted(["step"]), [inputs])
    save("cell_served", converted(["serve", "serving_default"]), [inputs])
    refused = {
        "signatures": converted(["step", "other"]),
        "sparse": converted(["step"], optimizations=[tf.lite.Optimize.EXPERIMENTAL_SPARSITY]),
        "integer": converted(
            ["step"],
            optimizations=[tf.lite.Optimize.DEFAULT],
            representative_dataset=lambda: [inputs],
        ),
        "custom": converted(["step"], tf.math.erfc, allow_custom_ops=True),
    }
    for name, content in refused.items():
        (FOLDER / f"cell_{name}.tflite").write_bytes(content)


def save(name, content, calls, **attrs):
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=plain)
    runner = interpreter.get_signature_runner(max(interpreter.get_signature_list()))
    results = [runner(**inputs) for inputs in calls]
    arrays = {
        f"{side}.{key}": np.stack([each[key] for each in values]) if len(calls) > 1 else value
        for side, values in (("in", calls), ("out", results))
        for key, value in values[0].items()
    }
    attrs |= {"producer": "LiteRT"} | ({"calls": len(calls)} if len(calls) > 1 else {})
    (FOLDER / f"{name}.tflite").write_bytes(content)
    np.savez_compressed(FOLDER / f"{name}.io.npz", attrs=json.dumps(attrs), **arrays)


def lstm_weights(full=False, coupled=False):
    """``full`` adds peepholes, and a projection to two outputs."""

    def gates(count, *shape):
        return [None if coupled else noise(*shape), *(noise(*shape) for _ in range(count - 1))]

    return [
        *gates(4, UNITS, WIDTH),
        *gates(4, UNITS, 2 if full else UNITS),
        *(gates(3, UNITS) if full else [None] * 3),
        *gates(4, UNITS),
        *([noise(2, UNITS), noise(2)] if full else [None] * 2),
    ]


def rnn_weights():
    return [noise(UNITS, WIDTH), noise(UNITS, UNITS), noise(UNITS)]


def one_operator(name, kind, options, operands, outputs=1, steps=(BATCH, STEPS), **attrs):
    """An operand is an array, None, or the width of a variable tensor."""
    buffers, shape = [schema.BufferT()], [*steps, WIDTH]
    tensors = [schema.TensorT(shape=shape, name="x")]
    indices = [0]
    for operand in operands:
        indices.append(-1 if operand is None else len(tensors))
        if isinstance(operand, int):
            tensors.append(schema.TensorT(shape=[BATCH, operand], name="state", isVariable=True))
        elif operand is not None:
            tensors.append(schema.TensorT(shape=operand.shape, name="w", buffer=len(buffers)))
            if "tolerance" in attrs and operand.ndim == 2:  # signed bytes, labelled as unsigned
                operand, tensors[-1].type = np.int8(operand * 127), schema.TensorType.UINT8
                scales = schema.QuantizationParametersT(scale=[1 / 127], zeroPoint=[0])
                tensors[-1].quantization = scales
            buffers.append(schema.BufferT(data=np.frombuffer(operand.tobytes(), np.uint8)))
    results = list(range(len(tensors), len(tensors) + outputs))
    tensors += [schema.TensorT(shape=[*steps, UNITS], name=f"y{i}") for i in range(outputs)]
    table = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
    operator = schema.OperatorT(0, indices, results, table, options)
    code = getattr(schema.BuiltinOperator, kind)
    ends = [[schema.TensorMapT(tensors[i].name, i) for i in side] for side in ([0], results)]
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, [0], results, [operator])],
        buffers=buffers,
        signatureDefs=[schema.SignatureDefT(*ends, signatureKey="serving_default")],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    calls = [{"x": noise(*shape)} for _ in range(1 if len(steps) == 2 else STEPS)]
    layers = 1 + kind.startswith("BI")
    save(name, bytes(builder.Output()), calls, recurrent_layers=layers, **attrs)


def fused():
    relu, tanh = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.TANH
    time_major, step = (STEPS, BATCH), (BATCH,)
    kind, options = "UNIDIRECTIONAL_SEQUENCE_LSTM", schema.UnidirectionalSequenceLSTMOptionsT
    operands = [*lstm_weights(full=True), 2, UNITS]
    one_operator("lstm_full", kind, options(tanh, 0.3, 0.6, True), operands, steps=time_major)
    one_operator("lstm_coupled", kind, options(relu), [*lstm_weights(coupled=True), UNITS, UNITS])
    operands = [*lstm_weights(), UNITS, UNITS]
    one_operator("lstm_bytes", kind, options(tanh), operands, tolerance=0.03)
    one_operator("lstm_step", "LSTM", schema.LSTMOptionsT(tanh), operands, steps=step)
    norms = [noise(UNITS) for _ in range(4)]
    one_operator("lstm_layer_norm", kind, options(tanh), operands + norms)

    options = schema.BidirectionalSequenceLSTMOptionsT(tanh, timeMajor=False, mergeOutputs=True)
    operands = [*lstm_weights(full=True), *lstm_weights(full=True), *[2, UNITS] * 2, *[None] * 9]
    one_operator("lstm_both_ways", "BIDIRECTIONAL_SEQUENCE_LSTM", options, operands)

    operands = [*rnn_weights(), UNITS]
    options = schema.SequenceRNNOptionsT(False, tanh)
    one_operator("rnn", "UNIDIRECTIONAL_SEQUENCE_RNN", options, operands)
    one_operator("rnn_step", "RNN", schema.RNNOptionsT(relu), operands, steps=step)
    options = schema.BidirectionalSequenceRNNOptionsT(True, tanh)
    operands += [*rnn_weights(), UNITS, None, None, None]
    one_operator("rnn_both_ways", "BIDIRECTIONAL_SEQUENCE_RNN", options, operands, 2, time_major)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    fused()
    for each in (arithmetic, arranging, windows, spectra):
        convert(each)
    one_cell_converted_in_several_ways()
