"""Small repositories with ensembles in them."""

import harness
import numpy as np
from onnx.helper import make_node

ROWS = ("float32", ["rows", "columns"])


def step(model, inputs, outputs, version=-1):
    """A string stands for the map of the member's `x`, or of its `y`."""
    maps = {"input_map": ("x", inputs), "output_map": ("y", outputs)}
    entries = [
        f'{field} {{ key: "{key}" value: "{value}" }}'
        for field, (usual, given) in maps.items()
        for key, value in ({usual: given} if isinstance(given, str) else given).items()
    ]
    head = f'model_name: "{model}" model_version: {version}'
    return f"step {{ {head} {' '.join(entries)} }}"


def ensemble(*steps, inputs=("x",), outputs=("y",), more=""):
    """A tensor is its name, or that and more of its entry."""

    def entry(field, tensor):
        name, _, rest = tensor.partition(" ")
        return f'{field} {{ name: "{name}" {rest} }}'

    entries = [entry("input", x) for x in inputs] + [
        entry("output", y) for y in outputs
    ]
    scheduling = f"ensemble_scheduling {{ {' '.join(steps)} }}"
    return "\n".join(['platform: "ensemble"', more, *entries, scheduling])


def chain(*models, **options):
    names = ["x", *(f"t{i}" for i in range(1, len(models))), "y"]
    steps = [step(model, *names[i : i + 2]) for i, model in enumerate(models)]
    return ensemble(*steps, **options)


def configs(folder, **texts):
    harness.lay_out(folder, {f"{name}/config.pbtxt": t for name, t in texts.items()})
    return folder


def save_operation(folder, operator, number, version=1, spec=ROWS):
    """y is x and a number, under the operator. The file appears whole."""
    path = folder / str(version) / "model.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    harness.save_model(
        path.with_name(".new"),
        [make_node(operator, ["x", "k"], ["y"])],
        {"x": spec},
        {"y": spec},
        {"k": np.array(number, spec[0])},
    ).replace(path)


def arithmetic(folder):
    save_operation(folder / "double", "Mul", 2)
    save_operation(folder / "next", "Add", 1)
    harness.save_model(
        folder / "both.onnx",
        [make_node("Add", ["a", "b"], ["sum"]), make_node("Sub", ["a", "b"], ["gap"])],
        {"a": ROWS, "b": ROWS},
        {"sum": ROWS, "gap": ROWS},
    )
    return folder
