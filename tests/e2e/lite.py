"""Writes small TFLite files, and compares Inlay's answers with LiteRT's."""

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema
from harness import serve
from nets import Const


def make(kind, **fields):
    table = getattr(schema, f"{kind}T")()
    assert all(hasattr(table, name) for name in fields), fields
    vars(table).update(fields)
    return table


def options(kind, **fields):
    return kind + "Options", fields


class Lite:
    """`lite.ADD(a, b)` adds an operator. A bare array is an input of the model."""

    def __init__(self):
        self.model = make(
            "Model", version=3, operatorCodes=[], subgraphs=[], buffers=[make("Buffer")]
        )
        self.inputs = {}
        self.begin()

    def begin(self):
        """Starts another subgraph."""
        self.graph = make("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def tensor(self, dtype, shape=(), scale=None, zero=0, axis=0, **fields):
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scale is not None:
            scale = np.float32(scale).ravel()
            fields["quantization"] = make(
                "QuantizationParameters",
                scale=scale,
                zeroPoint=[zero] * len(scale),
                quantizedDimension=axis,
            )
        number = len(self.graph.tensors)
        self.graph.tensors.append(
            make("Tensor", name=f"t{number}", type=kind, shape=list(shape), **fields)
        )
        return number

    def operand(self, value, **fields):
        if value is None or isinstance(value, int):
            return -1 if value is None else value
        if isinstance(value, Const):
            self.model.buffers.append(
                make("Buffer", data=np.frombuffer(value.array.tobytes(), np.uint8))
            )
            return self.tensor(
                value.array.dtype,
                value.array.shape,
                buffer=len(self.model.buffers) - 1,
                **fields,
            )
        number = self.tensor(value.dtype, value.shape, **fields)
        self.graph.inputs.append(number)
        if len(self.model.subgraphs) == 1:
            self.inputs[f"t{number}"] = np.asarray(value)
        return number

    def __getattr__(self, name):
        def add(*operands, options=None, types=("f",), custom=None, **fields):
            code = getattr(schema.BuiltinOperator, name)
            codes = self.model.operatorCodes
            codes.append(
                make(
                    "OperatorCode",
                    builtinCode=code,
                    deprecatedBuiltinCode=min(code, 127),
                    customCode=custom,
                    version=2 if name == "BROADCAST_TO" else 1,
                )
            )
            op = make(
                "Operator",
                opcodeIndex=len(codes) - 1,
                inputs=[self.operand(x) for x in operands],
            )
            op.outputs = self.graph.outputs = [self.tensor(t, **fields) for t in types]
            if options:
                op.builtinOptionsType = getattr(schema.BuiltinOptions, options[0])
                op.builtinOptions = make(options[0], **options[1])
            self.graph.operators.append(op)
            return op.outputs[0] if len(types) == 1 else op.outputs

        return add

    def save(self, path):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path

    def check(self, folder, steps=0):
        """The outputs are the last operator's. Integers may be `steps` apart."""
        path = self.save(folder / "m.tflite")
        with serve(path) as server:
            actual = server.infer("m", self.inputs)
        for name, wanted in litert(path, self.inputs).items():
            assert (actual[name].dtype, actual[name].shape) == (
                wanted.dtype,
                wanted.shape,
            )
            bound = (
                1e-5 * np.abs(wanted).max(initial=0)
                if wanted.dtype.kind == "f"
                else steps
            )
            np.testing.assert_allclose(
                actual[name].astype("d"), wanted.astype("d"), rtol=0, atol=bound
            )
        return path


def litert(path, inputs, xnnpack=False):
    kinds = interpreter.OpResolverType
    kind = kinds.AUTO if xnnpack else kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runtime = interpreter.Interpreter(str(path), experimental_op_resolver_type=kind)
    if runtime.get_signature_list():
        return runtime.get_signature_runner()(**inputs)
    for port in runtime.get_input_details():
        runtime.resize_tensor_input(port["index"], inputs[port["name"]].shape)
    runtime.allocate_tensors()
    for port in runtime.get_input_details():
        runtime.set_tensor(port["index"], inputs[port["name"]])
    runtime.invoke()
    return {
        p["name"]: runtime.get_tensor(p["index"]) for p in runtime.get_output_details()
    }
