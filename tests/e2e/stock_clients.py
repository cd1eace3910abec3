"""Uses the demo through one stock client: stock_clients.py NAME GRPC HTTP.

Each needs its own process, since Triton's and KServe's define the same messages,
and gevent changes the standard library.
"""

import asyncio
import inspect
import sys
from pathlib import Path

import numpy as np
import pytest

IMAGE = np.load(Path(__file__).parents[2] / "examples/digits/seven.npy")


async def done(result):
    return await result if inspect.isawaitable(result) else result


def triton_input(module, **options):
    tensor = module.InferInput("image", list(IMAGE.shape), "FP32")
    tensor.set_data_from_numpy(IMAGE, **options)
    return [tensor]


def assert_seven(result):
    assert result.as_numpy("probabilities").argmax() == 7


async def use_triton(module, client, **as_json):
    from tritonclient.utils import InferenceServerException

    assert await done(client.is_server_live())
    assert await done(client.is_server_ready())
    assert await done(client.is_model_ready("digits", "1"))
    assert (
        "statistics"
        in (await done(client.get_server_metadata(**as_json)))["extensions"]
    )
    metadata = await done(client.get_model_metadata("digits", **as_json))
    assert metadata["inputs"][0]["name"] == "image"
    config = await done(client.get_model_config("digits", **as_json))
    assert config.get("config", config)["input"][0]["data_type"] == "TYPE_FP32"
    assert "READY" in str(await done(client.get_model_repository_index()))

    inputs = triton_input(module)
    assert_seven(await done(client.infer("digits", inputs, priority=1, timeout=10**9)))
    best = module.InferRequestedOutput("probabilities", class_count=2)
    result = await done(client.infer("digits", inputs, outputs=[best]))
    assert result.as_numpy("probabilities")[0, 0] == b"1.000000:7"
    statistics = await done(client.get_inference_statistics("digits", **as_json))
    assert int(statistics["model_stats"][0]["inference_count"]) == 2

    await done(client.unload_model("digits"))
    with pytest.raises(InferenceServerException, match="not loaded"):
        await done(client.infer("digits", inputs))
    await done(client.load_model("digits"))
    return inputs


async def triton_grpc(grpc, _):
    import queue

    import tritonclient.grpc as module

    client, replies = module.InferenceServerClient(grpc), queue.Queue()
    inputs = await use_triton(module, client, as_json=True)
    assert_seven(client.infer("digits", inputs, compression_algorithm="gzip"))
    client.async_infer("digits", inputs, lambda result, error: replies.put(result))
    assert_seven(replies.get())
    client.start_stream(lambda result, error: replies.put(result))
    client.async_stream_infer("digits", inputs, enable_empty_final_response=True)
    assert_seven(replies.get())
    client.close()


async def triton_grpc_asyncio(grpc, _):
    import tritonclient.grpc.aio as module

    async with module.InferenceServerClient(grpc) as client:
        inputs = await use_triton(module, client, as_json=True)

        async def requests():
            for i in range(3):
                yield {"model_name": "digits", "inputs": inputs, "request_id": str(i)}

        results = [result async for result, _ in client.stream_infer(requests())]
        assert [result.get_response().id for result in results] == ["0", "1", "2"]
        assert_seven(results[2])


async def use_triton_http(module, client):
    inputs = await use_triton(module, client)
    for coding in ["gzip", "deflate"]:
        codings = {
            f"{way}_compression_algorithm": coding for way in ["request", "response"]
        }
        assert_seven(await done(client.infer("digits", inputs, **codings)))
    text = module.InferRequestedOutput("probabilities", binary_data=False)
    assert_seven(
        await done(
            client.infer(
                "digits", triton_input(module, binary_data=False), outputs=[text]
            )
        )
    )
    assert not await done(client.is_model_ready("absent"))
    return inputs


async def triton_http(_, http):
    import tritonclient.http as module

    with module.InferenceServerClient(http, concurrency=2) as client:
        inputs = await use_triton_http(module, client)
        for request in [client.async_infer("digits", inputs) for _ in range(4)]:
            assert_seven(request.get_result())


async def triton_http_asyncio(_, http):
    import tritonclient.http.aio as module

    async with module.InferenceServerClient(http) as client:
        await use_triton_http(module, client)


def kserve_requests():
    from kserve import InferInput, InferRequest

    listed = InferInput("image", list(IMAGE.shape), "FP32", IMAGE.ravel().tolist())
    raw = InferInput("image", list(IMAGE.shape), "FP32")
    raw.set_data_from_numpy(IMAGE, binary_data=True)
    binary = {"binary_data_output": True}
    return [
        InferRequest("digits", [listed]),
        InferRequest("digits", [raw], parameters=binary),
    ]


async def kserve_grpc(grpc, _):
    from kserve import InferenceGRPCClient

    async with InferenceGRPCClient(grpc) as client:
        assert await client.is_server_live()
        assert await client.is_server_ready()
        assert await client.is_model_ready("digits")
        for request in kserve_requests():
            assert (await client.infer(request)).outputs[0].as_numpy().argmax() == 7


async def kserve_v1(_, http):
    from kserve import InferenceRESTClient, RESTConfig

    client = InferenceRESTClient(RESTConfig(protocol="v1"))
    url = f"http://{http}"
    assert await client.is_server_live(url)
    assert await client.is_model_ready(url, "digits")
    instances = next(iter(kserve_requests())).inputs[0].as_numpy().tolist()
    reply = await client.infer(url, {"instances": instances}, "digits")
    assert np.argmax(reply["predictions"][0]) == 7
    await client.close()


async def kserve_rest(_, http):
    from kserve import InferenceRESTClient, RESTConfig

    client, url = InferenceRESTClient(RESTConfig(protocol="v2")), f"http://{http}"
    assert await client.is_server_live(url)
    assert await client.is_server_ready(url)
    assert await client.is_model_ready(url, "digits")
    for request in kserve_requests():
        reply = await client.infer(url, request, "digits")
        assert reply.outputs[0].as_numpy().argmax() == 7
    await client.close()


CLIENTS = {
    use.__name__: use
    for use in [
        triton_grpc,
        triton_grpc_asyncio,
        triton_http,
        triton_http_asyncio,
        kserve_grpc,
        kserve_rest,
        kserve_v1,
    ]
}

if __name__ == "__main__":
    asyncio.run(CLIENTS[sys.argv[1]](*sys.argv[2:]))
