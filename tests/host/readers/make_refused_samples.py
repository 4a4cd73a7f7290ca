"""Write samples/refused/: Keras 3 files that are refused, and what their advice leads to.

Needs TensorFlow and tf2onnx, which the tests do not. NAME.io.npz holds Keras's own results.
"""

import keras
import numpy as np
from keras_models import STEPS, WHOLE, WIDTH, chain
from make_keras_samples import SAMPLES, build, results_of, save_results, save_small

FOLDER = SAMPLES / "refused"


class Doubled(keras.layers.Layer):
    def call(self, x):
        return 2 * x


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.gru = keras.layers.GRU(3)

    def call(self, x):
        return self.gru(x)


def with_lambda(k, L):
    double = L.Lambda(lambda x: 2 * x)
    code = double.function.__code__  # is saved with the path of this file in it
    double.function.__code__ = code.replace(co_filename="model.py")
    return chain(k, L.GRU(3), double)


def custom_layer(k, L):
    return chain(k, L.GRU(3), Doubled())


def rare_operation(k, L):
    x = k.Input((STEPS, WIDTH), name="x")
    return k.Model(x, k.ops.top_k(L.GRU(3, **WHOLE)(x), 2)[0])


def plain(k, L):
    return chain(k, L.GRU(3))


def export(model, inputs, name):
    save_small(model, FOLDER / name)
    save_results(FOLDER / name, inputs, results_of(model, inputs), f"keras {keras.__version__}")
    signature = [keras.InputSpec("float32", (None, STEPS, WIDTH), name="x")]
    model.export(str((FOLDER / name).with_suffix(".onnx")), "onnx", input_signature=signature)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    export(*build(keras, with_lambda, random), "lambda.keras")
    export(*build(keras, custom_layer, random), "custom_layer.h5")
    export(*build(keras, rare_operation, random), "rare_operation.keras")

    model, inputs = build(keras, plain, random)
    subclassed = Subclassed()
    subclassed(inputs["x"])
    export(subclassed, inputs, "subclassed.keras")

    model.save_weights(FOLDER / "apart.weights.h5")
    (FOLDER / "apart.json").write_text(model.to_json())
    joined = keras.models.model_from_json((FOLDER / "apart.json").read_text())
    joined.load_weights(FOLDER / "apart.weights.h5")
    save_small(joined, FOLDER / "apart.keras")
    save_results(FOLDER / "apart", inputs, results_of(model, inputs), f"keras {keras.__version__}")
