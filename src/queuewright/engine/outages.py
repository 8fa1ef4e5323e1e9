"""Nodes that go out of service. What is out is held as if by a job."""

from queuewright.engine.nodes import hold, open_node
from queuewright.engine.reservation import forget
from queuewright.engine.state import NEVER, NO_LIMIT, Edge, Sim
from queuewright.jit import inline


@inline
def pass_edge(sim: Sim, edge: Edge) -> None:
    if edge.limit != NO_LIMIT:
        sim.most[edge.limit] = edge.amount
    for i in range(edge.first, edge.end):
        node = sim.work.edge_nodes[i]
        state, pool = sim.nodes[node], sim.pools[sim.nodes[node].pool]
        hold(sim, node, -state.offline, state.back)
        state.offline, state.back = edge.amount, edge.back
        hold(sim, node, state.offline, state.back)
        pool.draining += (edge.closes != NEVER) - (sim.closes[node] != NEVER)
        sim.closes[node] = sim.fence[node] = edge.closes
        forget(sim, pool)
        open_node(sim, pool, node)
