"""A token lasts ten minutes at least, so its rotation is shown on the virtual clock, with real files."""

from kubette.node.node_status import NodeSpec
from kubette.node.simulated.host import SimulatedHost
from kubette.node.simulated.runtime import SimulatedRuntime
from kubette.node.volumes.disk import Disk
from tests.support.pods import container, run_pod


async def test_a_token_is_replaced_when_four_fifths_of_its_life_are_over(start_cluster, tmp_path):
    cluster = await start_cluster(nodes=1)
    nodes = cluster.running.nodes
    runtime = SimulatedRuntime(1, cluster.clock, nodes.scripts, lambda key: nodes.agent("keeper").pods.get(key))
    host = SimulatedHost(runtime, nodes.scripts)
    host.disk = Disk(tmp_path)
    try:
        await nodes.run(NodeSpec("keeper"), host)
        sources = [{"serviceAccountToken": {"path": "token", "expirationSeconds": 600}}]
        main = container(volumeMounts=[{"name": "own", "mountPath": "/own"}])
        await run_pod(cluster, main, nodeName="keeper", volumes=[{"name": "own", "projected": {"sources": sources}}])
        (file,) = (tmp_path / "memory").glob("*/volumes/own/token")
        tokens = [file.read_text()]
        for seconds in (470, 20, 480):
            await cluster.advance(seconds)
            tokens.append(file.read_text())
        assert [tokens.index(token) for token in tokens] == [0, 0, 2, 3]
    finally:
        host.disk.close()
