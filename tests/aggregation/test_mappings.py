import pytest

from queuewright.aggregation import BYPASS, Job, Network, atp_slots, mapping, random_mix
from queuewright.errors import InputError

JOBS = [Job(job_id, 4, 100, 100) for job_id in (3, 8, 500)]


def test_atps_hash_gives_the_known_values():
    assert atp_slots(1)[:4] == (9190, 5475, 7757, 16808)
    assert len(set(atp_slots(3)) & set(atp_slots(8))) == 1016


@pytest.mark.parametrize("pool", [1, 2, 300, 1024, 1200])
def test_a_window_longer_than_the_pool_is_cut_to_it(pool):
    assert sorted(mapping("atp", JOBS[:1], pool).windows[0]) == list(range(pool))


def test_rehash_offers_each_slot_that_the_job_has_not_used_once():
    rehash = mapping("atp-rehash", JOBS, 2000)
    for window, spares in zip(rehash.windows, rehash.spares, strict=True):
        assert sorted([*window, *spares]) == list(range(2000))


def test_regions_repeat_to_fill_the_window_and_switchmls_pools_do_not():
    network = Network(window=7)
    assert list(mapping("regions", JOBS, 9, network).windows[1]) == [3, 4, 5, 3, 4, 5]
    assert list(mapping("switchml", JOBS, 10, network).windows[1]) == [3, 4, 5]
    assert list(mapping("switchml", JOBS, 2, network).windows[1]) == [BYPASS] * 7


def test_an_unknown_scheme_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="atp-rehash"):
        mapping("ATP2", JOBS, 10)


def test_three_turns_of_a_mix_give_each_job_each_model():
    for turns in zip(*(random_mix(9, 5, turn) for turn in range(3)), strict=True):
        assert {job.name for job in turns} == {"resnet50", "vgg16", "bert"}
        assert all(4 <= job.workers <= 8 for job in turns)
