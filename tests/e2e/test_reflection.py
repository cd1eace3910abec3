"""A client with no .proto file, such as grpcurl, can find and call everything."""

import grpc
import harness
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from tritonclient.grpc import model_config_pb2, service_pb2

INFERENCE = "inference.GRPCInferenceService"
HEALTH = "grpc.health.v1.Health"


@pytest.fixture
def database(server):
    return ProtoReflectionDescriptorDatabase(server.channel)


@pytest.fixture
def pool(database):
    return descriptor_pool.DescriptorPool(database)


def call(server, pool, service, name, /, **fields):
    method = pool.FindServiceByName(service).methods_by_name[name]
    request = message_factory.GetMessageClass(method.input_type)(**fields)
    send = server.channel.unary_unary(f"/{service}/{name}")
    reply = send(request.SerializeToString())
    return message_factory.GetMessageClass(method.output_type).FromString(reply)


def test_lists_the_services(database):
    assert {INFERENCE, HEALTH} <= set(database.get_services())


def test_calls_inference(server, pool):
    x = {"name": "x", "datatype": "UINT8", "contents": {"uint_contents": [7]}}
    reply = call(
        server, pool, INFERENCE, "ModelInfer", model_name="echo_uint8", inputs=[x]
    )
    assert reply.raw_output_contents == [b"\7"]


@pytest.mark.parametrize("service", ["", INFERENCE])
def test_health_check(server, pool, service):
    reply = call(server, pool, HEALTH, "Check", service=service)
    assert reply.status == reply.SERVING


def test_health_of_an_unknown_service(server, pool):
    with pytest.raises(grpc.RpcError) as raised:
        call(server, pool, HEALTH, "Check", service="other")
    assert raised.value.code() == grpc.StatusCode.NOT_FOUND


def test_a_watcher_hears_of_the_stop():
    serving, not_serving = b"\x08\x01", b"\x08\x02"
    with harness.serve(harness.DEMO) as server:
        replies = server.channel.unary_stream(f"/{HEALTH}/Watch")(b"")
        assert next(replies) == serving
        server.process.terminate()
        assert next(replies) == not_serving
        server.process.wait(harness.PATIENCE_SECONDS)


def layout(message):
    """Every field, with those of the messages inside it."""
    return {
        field.name: (
            field.number,
            field.type,
            field.is_repeated,
            field.message_type and layout(field.message_type),
        )
        for field in message.fields
        if field.number < 100  # Inlay's own begin there.
    }


def leaves(message, path=()):
    for field in message.fields:
        step = (*path, field.name, field.number, field.type, field.is_repeated)
        yield step
        if field.enum_type:
            yield from ((*step, v.name, v.number) for v in field.enum_type.values)
        if field.message_type:
            yield from leaves(field.message_type, step)


def test_the_config_has_all_of_tritons_settings(pool):
    ours = pool.FindMessageTypeByName("inference.ModelConfig")
    assert set(leaves(ours)) == set(leaves(model_config_pb2.ModelConfig.DESCRIPTOR))


def test_the_calls_match_tritons_field_for_field(pool):
    tritons = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
    methods = pool.FindServiceByName(INFERENCE).methods
    names = {method.name for method in methods}
    assert names == {*tritons.methods_by_name, "ModelProfile"}
    for ours in methods:
        if ours.name == "ModelProfile":
            continue
        theirs = tritons.methods_by_name[ours.name]
        if ours.name.startswith("Cuda"):  # They have no regions to describe.
            continue
        assert layout(ours.input_type) == layout(theirs.input_type)
        # Triton's replies to these are empty, and KServe's are not.
        if ours.name in ("ModelConfig", "ModelStatistics"):
            assert set(leaves(ours.output_type)) <= set(leaves(theirs.output_type))
        elif not ours.name.startswith("RepositoryModel"):
            assert layout(ours.output_type) == layout(theirs.output_type)
