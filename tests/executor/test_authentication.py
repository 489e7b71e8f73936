"""A local cluster lets in only its own run."""

import asyncio
import json
import secrets
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from distributed import Client
from distributed.comm import CommClosedError, connect, listen
from distributed.comm.tcp import TCPConnector

from mmpipe.config.sections import ClusterConfig
from mmpipe.executor.authentication import PROTOCOL, RunKey
from mmpipe.executor.local_cluster import LocalCluster
from tests.job.runs import LINUX_ONLY, PATIENCE

pytestmark = LINUX_ONLY


@pytest.fixture(scope="module")
def cluster():
    """The run's client, its key, and the cluster's processes."""
    with LocalCluster(ClusterConfig(workers=1), print) as local:
        address, key = local.wait_until_ready()
        with Client(address, security=RunKey(key), set_as_default=False) as client:
            client.wait_for_workers(1, PATIENCE)
            first = psutil.Process(local._process.pid)
            yield client, key, [first, *first.children(recursive=True)]


async def identity(address, **arguments):
    connection = await connect(address, timeout=PATIENCE, **arguments)
    try:
        await connection.write({"op": "identity"})
        return (await connection.read())["type"]
    finally:
        connection.abort()


def servers(client):
    [(worker, details)] = client.scheduler_info()["workers"].items()
    return {"Scheduler": client.scheduler.address, "Nanny": details["nanny"], "Worker": worker}


def test_the_scheduler_the_nanny_and_the_worker_refuse_a_client_without_the_key(cluster):
    client, key, _ = cluster
    for kind, address in servers(client).items():
        with pytest.raises(CommClosedError):
            asyncio.run(identity(address, key=secrets.token_bytes(32)))
        assert asyncio.run(identity(address, key=key)) == kind
    assert client.submit(abs, -1).result() == 1


def test_a_plain_dask_client_gets_no_answer(cluster):
    async def ask(address):
        connection = await TCPConnector().connect(address.removeprefix(f"{PROTOCOL}://"))
        await connection.write(connection.handshake_info())
        return await asyncio.wait_for(connection.stream.read_until_close(), PATIENCE)

    for address in servers(cluster[0]).values():
        assert (
            len(asyncio.run(ask(address))) <= 64
        )  # a challenge and a proof, and then it is cut off


def test_the_other_ports_are_on_loopback_and_serve_nothing(cluster):
    client, _, processes = cluster
    sockets = [each for process in processes for each in process.net_connections()]
    listening = {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
    others = {f"{PROTOCOL}://{ip}:{port}" for ip, port in listening} - {*servers(client).values()}
    assert {ip for ip, _ in listening} == {"127.0.0.1"}
    assert len(others) == 2  # Dask gives the scheduler and each worker an HTTP server
    for address in others:
        with build_opener(ProxyHandler({})).open(
            f"{address.replace(PROTOCOL, 'http')}/sitemap.json"
        ) as page:
            assert json.load(page) == {"paths": ["/sitemap.json"]}


def test_the_key_is_in_no_command_line_environment_log_or_shared_folder(cluster):
    client, key, processes = cluster
    shown = [[each.cmdline(), each.environ()] for each in processes]
    shown += [client.get_scheduler_logs(), client.get_worker_logs(), client.scheduler_info()]
    shown += [client.security]
    assert key.hex() not in repr(shown)
    assert repr(key) not in repr(shown)
    [scratch] = client.run(lambda dask_worker: dask_worker.local_directory).values()
    assert Path(scratch).parents[1].stat().st_mode & 0o077 == 0


def test_a_client_refuses_a_server_without_the_key():
    heard = []

    async def meet():
        async with listen(f"{PROTOCOL}://127.0.0.1:0", heard.append, key=b"another") as server:
            await identity(server.contact_address, key=b"ours")

    with pytest.raises(CommClosedError):
        asyncio.run(meet())
    assert not heard


def test_a_proof_holds_only_for_its_own_connection(cluster):
    client, key, _ = cluster

    async def copy(reader, writer):
        while data := await reader.read(1024):
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        port = int(client.scheduler.address.rpartition(":")[2])
        answers, onward = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, onward), copy(answers, writer))

    async def go_through_a_relay():
        async with await asyncio.start_server(relay, "127.0.0.1") as server:
            await identity(f"{PROTOCOL}://127.0.0.1:{server.sockets[0].getsockname()[1]}", key=key)

    with pytest.raises(CommClosedError):
        asyncio.run(go_through_a_relay())
