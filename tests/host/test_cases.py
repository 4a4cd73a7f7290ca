"""Every model in tests/cases, as a user runs it: with no option, by command and from Python."""

import numpy as np
import pytest

from support.cases import assert_results, case_of, models, recurrent_layers
from tidegate import UnsupportedError, readers
from tidegate.cli import main

# What the refusal must name, for the cases that allow one and get one.
CAUSES = {
    "keras_cell_activation": "(?i)activation.*elu",
    "keras_lambda": "Lambda",
    "onnx_cell_activation": "(?i)elu",
}
ALL = models("files", "calls", "precision")
RUN = [model for model in ALL if model.stem not in CAUSES]


def each(paths):
    return pytest.mark.parametrize("model", paths, ids=lambda path: path.stem)


def having(attribute):
    return [model for model in RUN if attribute in case_of(model).attrs]


@each(RUN)
def test_command(tmp_path, capsys, model):
    case, given, written = case_of(model), tmp_path / "in.npz", tmp_path / "out.npz"
    np.savez(given, **case.inputs)
    with pytest.raises(SystemExit) as exit:
        main(["run", str(model), str(given), "-o", str(written)])
    assert exit.value.code == 0, capsys.readouterr().err
    with np.load(written) as results:
        assert_results(results, case)


@each(RUN)
def test_python(model_85f, model):
    case, program = case_of(model), model_85f.load(model)
    layers = recurrent_layers(program.graph)
    assert layers == case.attrs.get("recurrent_layers", layers) > 0
    run = program.stream().push_calls if "calls" in case.attrs else program.run
    assert_results(run(case.inputs), case)


@each(having("calls"))
def test_a_push_for_each_call(model_85f, model):
    case, program = case_of(model), model_85f.load(model)
    stream, together = program.stream(), program.stream().push_calls(case.inputs)
    for call in range(case.attrs["calls"]):
        results = stream.push({name: calls[call] for name, calls in case.inputs.items()})
        for name in case.outputs:
            np.testing.assert_array_equal(results[name], together[name][call], name)


@each(having("time_axis"))
def test_chunks(model_85f, model):
    case, program = case_of(model), model_85f.load(model)
    axis, stream = case.attrs["time_axis"], program.stream()
    timed = [spec.name for spec in program.graph.inputs if spec.time_axis == axis]
    chunks = []
    for steps in (slice(1), slice(1, 4), slice(4, None)):
        inputs = {name: case.inputs[name][(slice(None),) * axis + (steps,)] for name in timed}
        chunks.append(stream.push(inputs if chunks else case.inputs | inputs))
    results = chunks[-1] | {
        output.name: np.concatenate([chunk[output.name] for chunk in chunks], axis)
        for output in program.graph.outputs
        if output.time_axis is not None
    }
    assert_results(results, case)


@each([model for model in ALL if model.stem in CAUSES])
def test_refusal_names_the_cause(model):
    assert case_of(model).attrs["may_refuse"]
    with pytest.raises(UnsupportedError, match=CAUSES[model.stem]):
        readers.read(model)
