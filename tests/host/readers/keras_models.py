"""The models behind samples/keras*. Each takes a Keras package and its layers."""

import numpy as np

STEPS, WIDTH = 7, 4
WHOLE = {"return_sequences": True}


def chain(k, *layers, shape=(STEPS, WIDTH), **options):
    return k.Sequential([k.Input(shape, name="x", **options), *layers])


def stack(k, L):
    return chain(
        k,
        L.Dense(6, activation="relu"),
        L.LSTM(5, return_sequences=True, dropout=0.2),
        L.Dropout(0.3),
        L.GRU(4, return_sequences=True, reset_after=False),
        L.SimpleRNN(6, return_sequences=True),
        L.TimeDistributed(L.Dense(3)),
        L.Activation("sigmoid"),
        shape=(None, WIDTH),
    )


def classifier(k, L):
    return chain(
        k,
        L.Embedding(11, 4, mask_zero=True),
        L.SpatialDropout1D(0.1),
        L.Bidirectional(L.LSTM(3, return_sequences=True)),
        L.Bidirectional(L.GRU(3)),
        L.Dense(5, activation="relu"),
        L.Dense(3, activation="softmax"),
        shape=(None,),
        dtype="int32",
    )


def masked(k, L):
    x = k.Input((STEPS, WIDTH), name="x")
    kept = L.Masking()(x)
    first = L.LSTM(3, return_sequences=True, name="first")(kept)
    zeroed = L.GRU(3, return_sequences=True, zero_output_for_mask=True)(first)
    backwards = L.SimpleRNN(3, return_sequences=True, go_backwards=True)(kept)
    heads = [L.Dense(2, activation="tanh")(each) for each in (first, zeroed)]
    last = L.GRU(3, zero_output_for_mask=True)(first)
    pooled = L.GlobalAveragePooling1D()(first)
    return k.Model(x, [first, *heads, L.LSTM(2)(backwards), last, pooled])


def masked_from_state(k, L):
    x, h = k.Input((STEPS, WIDTH), name="x"), k.Input((3,), name="h")
    y = L.GRU(3, return_sequences=True)(L.Masking()(x), initial_state=h)
    return k.Model([x, h], [L.Dense(2)(y), L.GRU(3)(L.Masking()(x), initial_state=h)])


def merge_modes(k, L):
    x = k.Input((STEPS, WIDTH), name="x")
    outputs = [
        L.Bidirectional(L.SimpleRNN(2, return_sequences=whole), merge_mode=mode)(x)
        for mode, whole in (("sum", True), ("mul", False), ("ave", True))
    ]
    backward = L.GRU(3, go_backwards=True, return_state=True)
    pair = L.Bidirectional(L.LSTM(3, return_state=True), None, backward_layer=backward)
    return k.Model(x, [*outputs, *pair(x)])


def encoder_decoder(k, L):
    source, target = k.Input((None, WIDTH), name="source"), k.Input((5, 2), name="target")
    _, h, c = L.LSTM(4, return_state=True)(source)
    y = L.LSTM(4, return_sequences=True)(target, initial_state=[h, c])
    return k.Model([source, target], L.Dense(3, activation="softmax")(y))


def autoencoder(k, L):
    return chain(
        k,
        L.LSTM(3, activation="relu"),
        L.RepeatVector(STEPS),
        L.LSTM(3, return_sequences=True, recurrent_activation="hard_sigmoid"),
        L.TimeDistributed(L.Dense(WIDTH, activation="hard_sigmoid")),
    )


def skips(k, L):
    x = k.Input((STEPS, WIDTH), name="x")
    e = L.Dense(3, activation="tanh")(x)
    v = L.GRU(3, return_sequences=True, activation="relu", reset_after=False)(e)
    n = L.GRU(4, return_sequences=True)(L.Concatenate()([e, v, x]))
    gains = L.Dense(2, activation="sigmoid", name="gains")(n)
    return k.Model(x, {"gains": gains, "vad": L.Dense(1, name="vad")(v)})


def nested(k, L):
    inner = chain(k, L.LSTM(WIDTH, return_sequences=True), L.Dense(WIDTH))
    a = k.Input((STEPS, WIDTH))
    shared = L.GRU(WIDTH, return_sequences=True)
    block = k.Model(a, L.Add()([shared(shared(a)), a]))
    x = k.Input((STEPS, WIDTH), name="x")
    return k.Model(x, L.Dense(2)(L.Flatten()(block(inner(block(x))))))


def merges(k, L):
    x = k.Input((STEPS, WIDTH), name="x")
    a = L.GRU(3, return_sequences=True)(L.Masking()(x))
    b = L.Dense(3)(L.Masking(mask_value=1.0)(L.Rescaling(1.0, 1.0)(L.ReLU(threshold=0.6)(x))))
    kinds = (L.Add, L.Subtract, L.Multiply, L.Average, L.Maximum, L.Minimum, L.Concatenate)
    return k.Model(x, [L.SimpleRNN(2)(kind()([a, b])) for kind in kinds])


def front_end(k, L):
    return chain(
        k,
        L.Normalization(mean=[0, 1, 2, 3], variance=[1, 2, 3, 4]),
        L.Rescaling(0.5, 0.25),
        L.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="elu"),
        L.Conv1D(4, 2, padding="same", strides=2, groups=2),
        L.BatchNormalization(),
        L.MaxPooling1D(2, padding="same"),
        L.AveragePooling1D(2, strides=1, padding="same"),
        L.LSTM(4, return_sequences=True),
        L.LayerNormalization(),
        L.LeakyReLU(0.1),
        L.Permute((2, 1)),
        L.Reshape((-1, 2)),
        L.GlobalMaxPooling1D(),
        L.Dense(4),
        L.ReLU(6.0),
        L.Softmax(),
        shape=(13, WIDTH),
    )


def activations(k, L):
    x = k.Input((STEPS, WIDTH), name="x")
    y = L.Rescaling(4.0)(L.GRU(3)(x))
    names = "elu selu gelu swish softplus softsign exponential mish log_softmax hard_sigmoid"
    layers = [L.Activation(name) for name in names.split()]
    return k.Model(x, [each(y) for each in (*layers, L.ELU(0.5), L.PReLU(), L.ReLU(1.5, 0.1, 0.2))])


def sliced(k, L):
    x = k.Input((STEPS, WIDTH), name="x")
    y = L.LSTM(3, return_sequences=True)(x * 0.5)
    return k.Model(x, [L.Dense(2)(y[:, -1]), y[..., 1:] + x[:, :, :2]])


def windows(k, L):
    layers = (L.TimeDistributed(L.Conv1D(2, 2)), L.TimeDistributed(L.Flatten()), L.GRU(3))
    return chain(k, *layers, shape=(5, 3, 2))


def cells(k, L):
    return chain(
        k,
        L.RNN([L.LSTMCell(3), L.GRUCell(4)], return_sequences=True),
        L.RNN(L.SimpleRNNCell(3, use_bias=False)),
    )


def stateful(k, L):
    layers = (L.LSTM(4, return_sequences=True, stateful=True), L.GRU(3, return_sequences=True))
    return chain(k, *layers, L.SimpleRNN(2, stateful=True), batch_size=3)


def spectrogram(k, L):
    return chain(
        k,
        L.ZeroPadding2D(((1, 0), (2, 1))),
        L.Conv2D(3, (3, 2), padding="same", activation="relu"),
        L.MaxPooling2D((1, 2)),
        L.DepthwiseConv2D(3, depth_multiplier=2, padding="same", strides=2),
        L.SeparableConv2D(4, 2, depth_multiplier=2, activation="tanh"),
        L.AveragePooling2D(2, 1, "same"),
        L.Reshape((-1, 8)),
        L.GRU(12),
        L.Reshape((2, 3, 2)),
        L.Conv2DTranspose(3, 3, strides=2, padding="same"),
        L.Conv2DTranspose(2, (2, 4), strides=(3, 1)),
        L.UpSampling2D((2, 1), interpolation="bilinear"),
        L.Cropping2D(((1, 0), (2, 3))),
        L.Conv2D(2, (1, 3), strides=(3, 4), padding="same"),
        L.GlobalAveragePooling2D(),
        shape=(12, 8, 1),
    )


def one_axis(k, L):
    return chain(
        k,
        L.ZeroPadding1D((2, 1)),
        L.SeparableConv1D(4, 3, padding="same"),
        L.Cropping1D((1, 0)),
        L.UpSampling1D(3),
        L.LSTM(4, **WHOLE),
        L.AveragePooling1D(3, 2, "same"),
        L.Conv1DTranspose(4, 3, strides=2, padding="same"),
        L.GroupNormalization(2),
        L.UnitNormalization(),
        L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="d"),
        shape=(None, WIDTH),
    )


def dots(k, L):
    source, target = k.Input((STEPS, WIDTH), name="source"), k.Input((5, 2), name="target")
    encoded, h = L.GRU(3, return_state=True, **WHOLE)(source)
    decoded = L.GRU(3, **WHOLE)(target, initial_state=h)
    weights = L.Activation("softmax")(L.Dot((2, 2))([decoded, encoded]))
    cosine = L.Dot(-1, normalize=True)([h, L.Dense(3)(h)])
    return k.Model([source, target], [L.Dot((2, 1))([weights, encoded]), cosine])


def attention(k, L):
    x = k.Input((STEPS, WIDTH), name="x")
    kept = L.Masking()(x)
    a, b = L.GRU(3, **WHOLE)(kept), L.Dense(3)(kept)
    concat = L.Attention(use_scale=True, score_mode="concat")
    outputs = [L.Attention(use_scale=True)([b, b]), L.AdditiveAttention()([b, a, b])]
    return k.Model(x, [*outputs, concat([a, b], use_causal_mask=True)])


def multi_head(k, L):
    x = k.Input((None,), name="x", dtype="int32")
    e = L.Embedding(11, 4, mask_zero=True)(x)
    block = L.LayerNormalization()(L.Add()([e, L.MultiHeadAttention(2, 3, dropout=0.1)(e, e)]))
    other = L.LSTM(4, **WHOLE)(L.Embedding(11, 4, mask_zero=True)(x))
    plain = L.MultiHeadAttention(2, 3, value_dim=2, use_bias=False, output_shape=(2, 3))
    scored = plain(query=other, value=e, return_attention_scores=True, use_causal_mask=True)
    return k.Model(x, [block, L.GlobalAveragePooling1D()(block), *scored])


def stripped(k, L):
    """The first attention takes the mask off ``e`` before the GRU can pass it to the second."""
    x = k.Input((STEPS,), name="x", dtype="int32")
    e = L.Embedding(11, 4, mask_zero=True)(x)
    first, h = L.MultiHeadAttention(1, 2)(e, e), L.GRU(4, **WHOLE)(e)
    return k.Model(x, [L.MultiHeadAttention(1, 2)(h, h), L.Dense(2)(L.Dense(2)(first))])


def grouped(k, L):
    x = k.Input((STEPS, WIDTH), name="x")
    a, b = L.LSTM(4, **WHOLE)(x), L.Dense(4)(L.Masking()(x))
    gated = L.MultiHeadAttention(2, 3, use_gate=True, sliding_window=2)
    return k.Model(x, [L.GroupQueryAttention(3, 4, 2)(a, b), L.RMSNormalization()(gated(a, a))])


def characters(k, L):
    x = k.Input((STEPS, 5), name="x", dtype="int32")
    words = L.TimeDistributed(L.LSTM(3))(L.TimeDistributed(L.Embedding(11, 3, mask_zero=True))(x))
    return k.Model(x, L.Bidirectional(L.GRU(2, go_backwards=True, **WHOLE))(words))


def time_major(k, L):
    x = k.Input((3, WIDTH), name="x")
    y = L.Bidirectional(L.GRU(2, time_major=True, **WHOLE))(x)
    return k.Model(x, [y, L.LSTM(2, time_major=True, go_backwards=True)(y)])


def shared(k, L):
    dense = L.Dense(3)
    inputs = [k.Input((STEPS, WIDTH)) for _ in range(2)]
    branches = [k.Model(each, L.GRU(2)(dense(each))) for each in inputs]
    x = k.Input((STEPS, WIDTH), name="x")
    return k.Model(x, L.Concatenate()([branch(x) for branch in branches]))


def frozen(k, L):
    """An .h5 file lists a nested model's trainable weights before its others."""
    y = frame = k.Input((6, 2))
    for layer in (
        L.Conv1D(3, 2, trainable=False),
        L.BatchNormalization(),
        L.Conv1D(3, 2, use_bias=False),
        L.BatchNormalization(scale=False),
        L.GlobalMaxPooling1D(),
    ):
        y = layer(y)
    x = k.Input((5, 6, 2), name="x")
    return k.Model(x, L.GRU(3)(L.TimeDistributed(k.Model(frame, y))(x)))


def tagger(k, L):
    """As it was written before Sequential models took a keras.Input."""
    embedding = L.Embedding(11, 4, input_length=STEPS, mask_zero=True, name="x")
    layers = [L.Bidirectional(L.GRU(3, **WHOLE)), L.TimeDistributed(L.Dense(3))]
    return k.models.Sequential([embedding, *layers])


def cudnn(k, L, twin=False):
    """The twin runs on a CPU, once Keras has converted the weights for it."""
    options = {"recurrent_activation": "sigmoid", **WHOLE} if twin else WHOLE
    lstm = (L.LSTM if twin else L.CuDNNLSTM)(3, **options)
    gru = L.GRU(5, reset_after=True, **options) if twin else L.CuDNNGRU(5, **options)
    x = k.Input((STEPS, WIDTH), name="x")
    return k.Model(x, L.Bidirectional(gru)(lstm(x)))


def keras_ops(k, L):
    x, o = k.Input((STEPS, WIDTH), name="x"), k.ops
    h = L.GRU(WIDTH, **WHOLE)(x)
    results = [1 - h % 0.3, h * np.arange(4.0, dtype="float32"), h[:, ::-1, 1:3], o.gelu(h)]
    results += [o.std(h, 1), o.logsumexp(h, (1, 2), True), o.normalize(h), o.cumsum(h, 1)]
    results += [o.where(h > 0, h, x), o.one_hot(o.argmax(h, -1), 4), o.clip(h, -0.1, 0.2)]
    results += [o.moveaxis(h, 1, 2), o.stack([h, x], 1), o.split(h, [1, 3], 1)[1], o.roll(h, 2, 1)]
    results += [o.repeat(h, 2, 1), o.pad(h, ((0, 0), (2, 0), (0, 1)), "reflect")]
    return k.Model(x, [*results, o.einsum("btf,bsf->bts", h, x), o.take(h, [0, 2], axis=2)])


def tensorflow_ops(k, L):
    import tensorflow as tf

    x = k.Input((STEPS, WIDTH), name="x")
    h = L.GRU(WIDTH, **WHOLE)(x)
    results = [1 - h, tf.constant([1.0, 2, 3, 4]) * h, h[:, ::-1, 1:3], h[:, -1, None]]
    results += [tf.reduce_mean(h, axis=(1, 2), keepdims=True), tf.nn.leaky_relu(h, 0.1)]
    results += [tf.cast(tf.argmax(h, -1), "float32"), tf.matmul(h, x, transpose_b=True)]
    results += [tf.concat([h, x], -1), tf.stack([h, x], 1), tf.split(h, [1, -1, 3], 1)[1]]
    results += [tf.split(h, 2, -1)[1], tf.squeeze(tf.expand_dims(h, 1), 1), tf.reverse(h, [1])]
    if not tf.__version__.startswith("1"):  # which cannot save these
        results += [tf.reshape(h, (tf.shape(h)[0], -1, 2)), tf.math.l2_normalize(h, -1)]
    return k.Model(x, results)
