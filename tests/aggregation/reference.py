"""ATP, slowly and obviously: every packet of every worker makes every hop through one heap.

It takes the computing times and the dice for loss from the product, and nothing else.
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from types import SimpleNamespace

from queuewright.aggregation.loop import draw
from queuewright.aggregation.state import compute_ps

ANSWER, DATA, ALARM = range(3)


class Reference:
    def __init__(self, jobs, mapping, network, seed):
        self.jobs, self.mapping, self.network, self.seed = jobs, mapping, network, seed
        self.hop = round(network.round_trip_us * 1e6 / 4)
        self.events, self.tie, self.now = [], itertools.count(), 0
        self.free_at, self.slots = defaultdict(int), {}
        self.gathered, self.collided, self.successor = defaultdict(set), set(), {}
        self.spares = [list(own) for own in mapping.spares] or [[] for _ in jobs]
        self.counts = [Counter() for _ in jobs]
        self.finish = [0] * len(jobs)
        self.workers = [
            [self.new_worker(j, rank) for rank in range(job.workers)] for j, job in enumerate(jobs)
        ]
        while self.events:
            self.now, *_, action, arguments = heapq.heappop(self.events)
            action(*arguments)

    def at(self, time, job, kind, rank, action, *arguments):
        heapq.heappush(self.events, (time, job, kind, rank, next(self.tie), action, arguments))

    def lost(self, job, hop, rank, hops_left):
        bit, time = 0 if rank is None else 1 << rank, self.now + hops_left * self.hop
        return draw(self.seed, job, hop, bit, time) < int(self.network.loss * 2**32)

    def transmit(self, link, gbps):
        self.free_at[link] = max(self.free_at[link], self.now) + round(308 * 8000 / gbps)
        return self.free_at[link] + self.hop

    def gbps(self, j):
        return self.jobs[j].link_gbps or self.network.link_gbps

    def new_worker(self, j, rank):
        job, cycle = self.jobs[j], self.mapping.windows[j]
        is_last = rank == job.workers - 1
        lag = round(job.straggler_ms * 1e9) if is_last else 0
        worker = SimpleNamespace(
            job=j,
            rank=rank,
            gbps=min(self.gbps(j), (is_last and job.straggler_gbps) or math.inf),
            computes=[int(time) + lag for time in compute_ps(job, self.seed, 1)],
            slot_of=dict(enumerate(cycle)),
            window=len(cycle),
            round_end=len(cycle) - 1,
            waiting=set(),
            resent=set(),
            highest=0,
            sent=0,
            end=0,
            alarm=None,
        )
        self.at(round(job.start_s * 1e12), j, ALARM, rank, self.compute, worker)
        return worker

    def compute(self, worker):
        worker.alarm = None
        self.finish[worker.job] = self.now
        if worker.computes:
            ready = self.now + worker.computes.pop(0)
            self.at(ready, worker.job, ALARM, worker.rank, self.begin, worker)

    def begin(self, worker):
        worker.end += self.jobs[worker.job].fragments
        worker.silences = 250
        self.send(worker)

    def send(self, worker):
        for seq in sorted(worker.waiting - worker.resent):
            if seq < worker.highest:
                worker.resent.add(seq)
                self.send_one(worker, seq, True)
        while worker.sent in worker.slot_of and worker.sent < min(
            worker.end, min(worker.waiting, default=worker.sent) + worker.window
        ):
            worker.waiting.add(worker.sent)
            self.send_one(worker, worker.sent, False)
            worker.sent += 1
        silence = round(self.jobs[worker.job].silence_s(self.network) * 1e12)
        worker.alarm = self.now + worker.silences * silence
        self.at(worker.alarm, worker.job, ALARM, worker.rank, self.time_out, worker)

    def time_out(self, worker):
        if worker.alarm == self.now:
            worker.resent.clear()
            last = worker.end - 1 if worker.sent == worker.end else min(worker.waiting)
            worker.highest = max(worker.highest, last + 1)
            self.send(worker)

    def send_one(self, worker, seq, resend):
        j, rank = worker.job, worker.rank
        self.counts[j].update(sent=1, resent=int(resend))
        arrival = self.transmit((j, rank), worker.gbps)
        self.at(arrival, j, DATA, rank, self.switch, j, rank, seq, worker.slot_of[seq], resend)

    def switch(self, j, rank, seq, slot, resend):
        if self.lost(j, 0, rank, 1):
            return
        if slot >= 0 and not resend:
            self.slots.setdefault(slot, ((j, seq), set()))
        owner, held = self.slots.get(slot, (None, None))
        ranks, summed = {rank}, owner == (j, seq)
        if summed:
            held.add(rank)
            ranks = set(held)
            if resend:
                del self.slots[slot]
            elif len(held) < self.jobs[j].workers:
                return
        queued = (self.free_at[j] - self.now) / round(308 * 8000 / self.gbps(j))
        marks = summed, slot >= 0 and not summed and not resend, queued > self.network.ecn_packets
        self.counts[j]["to_server"] += 1
        self.at(
            self.transmit(j, self.gbps(j)), j, DATA, 0, self.server, j, ranks, seq, slot, *marks
        )

    def server(self, j, ranks, seq, slot, summed, collided, congested):
        if self.lost(j, 1, None, 2):
            return
        gathered, everyone = self.gathered[j, seq], set(range(self.jobs[j].workers))
        if gathered != everyone:
            if collided:
                self.collided.add((j, seq))
            if ranks == everyone or not ranks & gathered:
                gathered |= ranks
            if gathered != everyone:
                return
            hit = (j, seq) in self.collided
            self.counts[j].update(in_switch=int(summed and ranks == everyone), collided=int(hit))
            self.successor[j, seq] = self.spares[j].pop(0) if hit and self.spares[j] else slot
        self.at(self.now + self.hop, j, ANSWER, 0, self.multicast, j, seq, slot, congested)

    def multicast(self, j, seq, slot, congested):
        if self.lost(j, 2, None, 1):
            return
        if slot in self.slots and self.slots[slot][0] == (j, seq):
            del self.slots[slot]
        for worker in self.workers[j]:
            self.at(self.now + self.hop, j, ANSWER, worker.rank, self.hear, worker, seq, congested)

    def hear(self, worker, seq, congested):
        if self.lost(worker.job, 3, worker.rank, 0) or seq not in worker.waiting:
            return
        cycle = len(self.mapping.windows[worker.job])
        worker.waiting.remove(seq)
        worker.slot_of[seq + cycle] = self.successor[worker.job, seq]
        worker.highest, worker.silences = max(worker.highest, seq), 1
        if self.mapping.congestion_control and seq >= worker.round_end:
            threads = math.ceil(cycle / 100)
            wanted = worker.window // 2 if congested else worker.window + 4 * threads
            worker.window = sorted([threads, wanted, cycle])[1]
            worker.round_end += worker.window
        if worker.waiting or worker.sent < worker.end:
            self.send(worker)
        else:
            self.compute(worker)
