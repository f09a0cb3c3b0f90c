from fleet.models import Instance, Node


def test_a_dedicated_rental_proves_at_its_instances_address_while_nodes_lives(make_herd):
    herd = make_herd(demand=100, policy={"layout": "dedicated", "target_rate": 100}).boot()
    addresses = set(Instance.objects.values_list("curio_address", flat=True))
    assert (len(herd.sim.live), set(herd.sim.cluster.nodes)) == (2, addresses)
    assert set(Node.objects.values_list("link", "answers", "running")) == {("up", True, True)}
    assert (set(herd.phases.values()), herd.alerts) == ({"working"}, {})
    assert all(instance.proofs for instance in Instance.objects.all())
    herd.nodes.host.alive = False
    herd.sync()
    assert herd.sim.live == []
