"""Sequential and Functional models, and the layers that wrap other layers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from tidegate.readers import idioms
from tidegate.readers.keras import activations, layers, merging, recurrent, windows
from tidegate.readers.keras.archive import Archive
from tidegate.readers.keras.call import VIA_ONNX, Call, Context, Handler, Masked, weight_folders
from tidegate.readers.limits import check_operations, check_shape
from tidegate.readers.onnx_builder import Builder, Names, rank_of, shape_of
from tidegate_hdl.errors import ModelFileError, UnsupportedError

Reference = tuple[str, int, int]  # a layer, which of its calls, and which of that call's results

_MODELS = ("Sequential", "Functional", "Model")


def translate_model(archive: Archive) -> ir.Model:
    context, spec = Context(archive, Builder()), archive.config
    config = spec["config"]
    if spec["class_name"] not in _MODELS or "layers" not in config:
        raise UnsupportedError(
            f"the subclassed model {spec['class_name']} is code, which is never run; "
            f"build it as a Sequential or Functional model, or {VIA_ONNX}"
        )
    if spec["class_name"] == "Sequential":
        first = config["layers"][0]["config"]
        built = config.get("build_input_shape") or spec.get("build_config", {}).get("input_shape")
        own = config["layers"][0]["class_name"] == "InputLayer"
        declared = first if own else {"batch_shape": first.get("batch_input_shape", built)}
        inputs = [_input(context, first["name"] if own else "input", declared)]
        names = [config["layers"][-1]["config"]["name"]]
    else:
        configs = {each["name"]: each["config"] for each in config["layers"]}
        inputs = [
            _input(context, name, configs[reference[0]])
            for name, reference in _ends(config["input_layers"])
        ]
        names = [name for name, _ in _ends(config["output_layers"])]
    results = _apply(Call(context, spec, "", inputs))
    names += names[-1:] * (len(results) - len(names))
    unique = Names().unique
    outputs = {unique(str(name)): y.tensor for name, y in zip(names, results, strict=True)}
    return context.builder.model(outputs)


def _input(context: Context, name: str, config: dict) -> Masked:
    if config.get("sparse") or config.get("ragged"):
        raise UnsupportedError(f"input {name!r} is sparse or ragged; pad it, and add Masking")
    shape = _plain(config.get("batch_shape") or config.get("batch_input_shape"))
    if not shape:
        raise ModelFileError("the model was saved before it was built; give it a keras.Input")
    dtype = config.get("dtype") or "float32"
    if not dtype.startswith(("float", "bfloat", "int", "uint", "bool")):
        raise UnsupportedError(f"input {name!r} is of type {dtype}; give the model numbers")
    return Masked(
        context.builder.input(str(name), shape, np.float32 if "float" in dtype else dtype)
    )


def _apply(call: Call) -> list[Masked]:
    call.context.calls += 1
    check_operations(call.context.calls)
    call.start()
    handlers = merging.OPERATIONS if ".ops." in call.module else _LAYERS
    if call.kind not in handlers:
        code = " holds code, which is never run, and" if call.kind == "Lambda" else ""
        raise UnsupportedError(
            f"layer {call.name!r} ({call.kind}){code} is not supported; {VIA_ONNX}"
        )
    results = handlers[call.kind](call)
    call.finish()
    results = [results] if isinstance(results, Masked) else results
    for result in results:
        check_shape(shape_of(result.tensor), call.name)
    return results


def _members(call: Call) -> list[tuple[dict, str]]:
    """A model's layers, each with the path of its weights."""
    specs = call.option("layers")
    paths = (f"{call.path}/layers/{folder}".lstrip("/") for folder in weight_folders(specs))
    return list(zip(specs, paths, strict=True))


def _entering(call: Call) -> list[Masked]:
    """A nested model's inputs, with the masks that early Keras 3 passes beside them."""
    values = list(_leaves(call.arguments))
    masks = list(_leaves(call.keywords.get("mask")))
    if len(masks) != len(values):
        return values
    return [Masked(v.tensor, m.tensor) if m else v for v, m in zip(values, masks, strict=True)]


def _sequential(call: Call) -> list[Masked]:
    call.option("build_input_shape")
    values = _entering(call)
    for spec, path in _members(call):
        if spec["class_name"] != "InputLayer":
            values = _apply(Call(call.context, spec, path, values))
    return values


def _functional(call: Call) -> list[Masked]:
    inputs = (reference for _, reference in _ends(call.option("input_layers")))
    outputs = [reference for _, reference in _ends(call.option("output_layers"))]
    results = {r[:2]: [value] for r, value in zip(inputs, _entering(call), strict=True)}
    members = {spec["name"]: (spec, path) for spec, path in _members(call)}
    keras2 = call.version < (3,)

    def node_of(reference: Reference, as_end: bool = False) -> tuple[str, int]:
        # A nested model's own definition may be counted as its first call.
        name, index, _ = reference
        kind = members[name][0]["class_name"]
        counted = kind in _MODELS if keras2 else as_end and kind == "Functional"
        return name, max(0, index - counted)

    def value(reference: Reference, as_end: bool = False) -> Masked:
        return results[node_of(reference, as_end)][reference[2]]

    # Depth first, with a list in place of recursion: models can be deeper than Python's stack.
    waiting = [node_of(reference, as_end=True) for reference in reversed(outputs)]
    entered = set()
    while waiting:
        node = waiting[-1]
        if node in results:
            waiting.pop()
            continue
        spec, path = members[node[0]]
        arguments, keywords = _arguments(spec["inbound_nodes"][node[1]])
        needs = [node_of(r) for r in _leaves([arguments, keywords]) if isinstance(r, tuple)]
        if missing := [each for each in needs if each not in results]:
            if node in entered:
                raise ModelFileError(f"layer {node[0]!r} depends on its own result")
            entered.add(node)
            waiting += reversed(missing)
            continue
        arguments, keywords = _resolved([arguments, keywords], value)
        results[node] = _apply(Call(call.context, spec, path, arguments, keywords))
    return [value(reference, as_end=True) for reference in outputs]


def _time_distributed(call: Call) -> Masked:
    spec, x, mask = call.option("layer"), call.arguments[0].tensor, call.mask_after_steps
    folds = spec["class_name"] not in layers.ALONG_LAST_AXIS
    if folds and call.mask is not None and rank_of(call.mask) > 2:
        raise call.unsupported("a mask with more than two axes")
    rows = call.op("Reshape", x, np.array([-1, *shape_of(x)[2:]])) if folds else x
    inner = call.inner(spec, "layer", [Masked(rows)])
    inner.name = call.name
    ((y, _),) = _apply(inner)
    if folds:
        sizes = call.op("Concat", call.op("Shape", x, end=2), np.array(shape_of(y)[1:]), axis=0)
        y = idioms.shaped(call.op("Reshape", y, sizes), (*shape_of(x)[:2], *shape_of(y)[1:]))
    return Masked(y, mask)


def _ends(tree: Any, key: str | None = None) -> list[tuple[str, Reference]]:
    """A model's inputs or outputs in Keras's order, each named by its key or its layer."""
    tree = _plain(tree)
    if isinstance(tree, dict):
        return [end for name in sorted(tree) for end in _ends(tree[name], name)]
    if _is_reference(tree):
        return [(key or tree[0], (tree[0], tree[1], tree[2]))]
    if not isinstance(tree, list):
        raise ModelFileError("the model's inputs or outputs are not a list of layers")
    return [end for branch in tree for end in _ends(branch, key)]


def _arguments(node: Any) -> tuple[list[Any], dict[str, Any]]:
    """One call's arguments, with a ``Reference`` tuple in place of each tensor."""
    if isinstance(node, dict):
        return _plain(node["args"]), _plain(node["kwargs"])
    entries = [node] if _is_reference(node) else node
    keywords = entries[0][3] if len(entries[0]) > 3 else {}

    def references(tree: Any) -> Any:
        if _is_reference(tree):
            return tuple(tree[:3])
        return list(map(references, tree)) if isinstance(tree, list) else tree

    return references(entries), {key: references(_plain(v)) for key, v in keywords.items()}


def _is_reference(tree: Any) -> bool:
    return isinstance(tree, list) and [type(each) for each in tree[:3]] == [str, int, int]


def _plain(tree: Any) -> Any:
    """``tree`` without the wrappers that Keras puts around what JSON lacks."""
    if isinstance(tree, list):
        return list(map(_plain, tree))
    if not isinstance(tree, dict):
        return tree
    match tree.get("class_name"):
        case "__keras_tensor__":
            return tuple(tree["config"]["keras_history"])
        case "__tuple__":
            config = tree.get("config", tree.get("items"))
            return _plain(config["value"] if isinstance(config, dict) else config)
        case "__slice__":
            return slice(*(tree["config"][key] for key in ("start", "stop", "step")))
        case "__ellipsis__":
            return ...
    return {key: _plain(branch) for key, branch in tree.items()}


def _resolved(tree: Any, value: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _resolved(branch, value) for key, branch in tree.items()}
    if isinstance(tree, list):
        return [_resolved(branch, value) for branch in tree]
    return value(tree) if isinstance(tree, tuple) else tree


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    if isinstance(tree, list):
        for branch in tree:
            yield from _leaves(branch)
    else:
        yield tree


_LAYERS: dict[str, Handler] = {
    **activations.LAYERS,
    **layers.LAYERS,
    **merging.LAYERS,
    **recurrent.LAYERS,
    **windows.LAYERS,
    "Sequential": _sequential,
    "Functional": _functional,
    "Model": _functional,
    "TimeDistributed": _time_distributed,
}
