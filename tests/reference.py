"""A slow, obvious scheduler and audit. They share no code with the engine, and keep nothing
from one pass to the next."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

SOME_DAY = 2**50
GIVE_UP_S = 86_400
SEATS = 1000  # on each node; an exclusive job takes them all

SCORES = {
    "fcfs": lambda r, n, s, w: 0,
    "easy": lambda r, n, s, w: 0,
    "conservative": lambda r, n, s, w: 0,
    "sjf": lambda r, n, s, w: r,
    "saf": lambda r, n, s, w: r * n,
    "wfp3": lambda r, n, s, w: -(w / r) * (w / r) * (w / r) * n,
    "unicep": lambda r, n, s, w: -(w / r) / max(math.log2(n), 1e-15),
    "f1": lambda r, n, s, w: math.log10(r) * n + 870 * math.log10(s),
    "f2": lambda r, n, s, w: math.sqrt(r) * n + 25600 * math.log10(s),
    "f3": lambda r, n, s, w: r * n + 6.86e6 * math.log10(s),
    "f4": lambda r, n, s, w: r * math.sqrt(n) + 5.3e5 * math.log10(s),
}


@dataclass(eq=False)
class Job:
    """A history's row. Each of its totals divides evenly over its slots."""

    row: int
    submit: int
    eligible: int
    run_s: int
    limit_s: int
    nodes: int = 1
    min_nodes: int | None = None
    cpus: int = 1
    mem_mb: int = 0
    gpus: float = 0
    gpu_type: str | None = None
    partition: str | None = None
    constraint: str | None = None
    user: str = "u"
    account: str = "a"
    qos: str = "normal"
    nice: int = 0
    exclusive: bool = False
    start: int | None = None
    placed: list = field(default_factory=list)
    devices: dict = field(default_factory=dict)

    @property
    def stacks(self):
        return self.min_nodes is not None and self.min_nodes < self.nodes

    @cached_property
    def slots(self):
        return (int(self.gpus) or self.cpus) if self.stacks else self.nodes

    def slots_in(self, room):
        most = self.slots if self.stacks else 1
        fits = (covers(room, self.need, n) for n in range(1, most + 1))
        return sum(takewhile(bool, fits))

    @cached_property
    def slice(self):
        return round(self.gpus / self.slots % 1 * 1000)

    @cached_property
    def need(self):
        """For each slot, in whole GPUs."""
        gpus = math.ceil(self.gpus / self.slots)
        need = Counter(cpus=self.cpus // self.slots, mem=self.mem_mb // self.slots, gpus=gpus)
        if self.gpu_type:
            need["gpus", self.gpu_type] = gpus
        need["seats"] = SEATS if self.exclusive else 1
        return need

    @cached_property
    def need_but_gpu(self):
        return Counter(cpus=self.need["cpus"], mem=self.need["mem"], seats=self.need["seats"])

    @property
    def given_up_at(self):
        return self.start + self.limit_s + GIVE_UP_S

    def expected_end(self, now):
        return SOME_DAY if now >= self.given_up_at else self.start + self.limit_s

    def may_use(self, node):
        return (
            (not self.partition or bool(set(self.partition.split(",")) & node.partitions))
            and (not self.constraint or self.constraint in node.features)
            and (not self.gpu_type or self.gpu_type in node.gpus)
        )


@dataclass(eq=False)
class SharedGpu:
    need: Counter
    until: int = 0
    used: int = 0


def capacity(node):
    typed = {("gpus", kind): count for kind, count in node.gpus.items()}
    whole = {"cpus": node.cpus, "mem": node.mem_mb, "gpus": node.gpu_count, "seats": SEATS}
    return Counter(whole | typed)


def covers(room, need, times=1):
    return all(room[name] >= times * need[name] for name in (*room, *need))


def _in_scope(job, scope):
    names = (scope.users, job.user), (scope.accounts, job.account), (scope.qos, job.qos)
    return all(
        not some or name in some for some, name in (*names, (scope.partitions, job.partition))
    )


class Site:
    def __init__(self, cluster, jobs):
        self.cluster, self.nodes, self.now, self.running = cluster, cluster.nodes, None, []
        self.shared = {node.name: [None] * node.gpu_count for node in self.nodes}
        self.pools = []
        for job in jobs:
            pool = {i for i, n in enumerate(self.nodes) if self.in_partition(job, n)}
            joined = [other for other in self.pools if other & pool]
            self.pools = [p for p in self.pools if p not in joined] + [pool.union(*joined)]
        self.pools = sorted((pool for pool in self.pools if pool), key=min)

    @staticmethod
    def in_partition(job, node):
        return not job.partition or set(job.partition.split(",")) & node.partitions

    def in_pool(self, job, pool):
        return any(self.in_partition(job, self.nodes[i]) for i in pool)

    def usable(self, job):
        return [node for node in self.nodes if job.may_use(node)]

    def possible(self, job):
        hosts = sum(job.slots_in(capacity(node)) for node in self.usable(job))
        return hosts >= job.slots

    def outages(self, node):
        return [o for o in self.cluster.rules.outages if not o.nodes or node.name in o.nodes]

    def out_of_service(self, node):
        """How much of it is, and when that is expected back."""
        now = [o for o in self.outages(node) if o.start <= self.now < o.end]
        if not now:
            return Counter(), 0
        share = max(o.share for o in now)
        lost = Counter({name: int(share * amount + 0.5) for name, amount in capacity(node).items()})
        return +lost, max(o.end if o.drain_s else SOME_DAY for o in now)

    def closes(self, node):
        ahead = [o.start for o in self.outages(node) if o.start - o.drain_s <= self.now < o.start]
        return min(ahead, default=math.inf)

    def at_limit(self, job):
        for limit in self.cluster.rules.limits:
            if not (limit.start <= self.now < limit.end and _in_scope(job, limit.scope)):
                continue
            others = [
                other
                for other in self.running
                if _in_scope(other, limit.scope)
                and all(getattr(other, name) == getattr(job, name) for name in limit.per)
            ]
            measures = {
                "jobs": lambda j: 1,
                "nodes": lambda j: j.nodes,
                "cpus": lambda j: j.cpus,
                "gpus": lambda j: j.gpus,
                "cpu_run_s": lambda j: j.cpus * (j.limit_s - (j is not job and self.now - j.start)),
            }
            for name, of in measures.items():
                most = getattr(limit.most, name)
                counted = [j for j in others if name != "gpus" or j.gpus]
                total = round(sum(map(of, [job, *counted])), 6)
                if most is not None and counted and of(job) and total > most:
                    return True
        return False

    def holds(self, node):
        """What is held on a node, and until when by time limits."""
        held = [
            (job.need_but_gpu if job.slice else job.need, job.expected_end(self.now))
            for job in self.running
            for _ in range(job.placed.count(node))
        ]
        held += [self.out_of_service(node)] * bool(self.out_of_service(node)[0])
        return held + [(gpu.need, gpu.until) for gpu in self.shared[node.name] if gpu]

    def room(self, node, time=-math.inf, bookings=()):
        room = capacity(node)
        for need, until in self.holds(node):
            if until > time:
                room.subtract(need)
        for job, start, nodes in bookings:
            for _ in range(nodes.count(node) * (start <= time < start + job.limit_s)):
                room.subtract(job.need)
        return room

    def gpu_to_share(self, job, node):
        gpus = [gpu for gpu in self.shared[node.name] if gpu and gpu.used + job.slice <= 1000]
        return max(gpus, key=lambda gpu: gpu.used, default=None) if job.slice else None

    def slots_now(self, job, node):
        if self.now + job.limit_s > self.closes(node):
            return 0
        if self.gpu_to_share(job, node):
            return int(covers(self.room(node), job.need_but_gpu))
        return job.slots_in(self.room(node))

    def first_fit(self, job, harmless=lambda node, chosen: True):
        chosen = []
        for node in self.usable(job):
            for _ in range(self.slots_now(job, node)):
                if len(chosen) < job.slots and harmless(node, chosen):
                    chosen.append(node)
        return chosen if len(chosen) == job.slots else None

    def start(self, job, nodes):
        job.start, job.placed = self.now, nodes
        self.running.append(job)
        for node in nodes if job.slice else ():
            gpu = self.gpu_to_share(job, node)
            if gpu is None:
                gpus = self.shared[node.name]
                gpu = gpus[gpus.index(None)] = SharedGpu(Counter(gpus=1))
            gpu.used += job.slice
            gpu.until = max(gpu.until, self.now + job.limit_s)
            job.devices[node.name] = gpu

    def end(self, job):
        self.running.remove(job)
        for name, gpu in job.devices.items():
            gpu.used -= job.slice
            if not gpu.used:
                self.shared[name][self.shared[name].index(gpu)] = None

    def shadow(self, head):
        """When the head is sure to fit, and the room on each node that it may use by then."""
        for time in sorted({until for node in self.nodes for _, until in self.holds(node)}):
            rooms = {node.name: self.room(node, time) for node in self.usable(head)}
            if sum(map(head.slots_in, rooms.values())) >= head.slots:
                return time, rooms
        raise AssertionError("the head can never fit")

    def easy_fit(self, job, head, shadow, rooms):
        def head_still_fits(node, chosen):
            left = {name: room.copy() for name, room in rooms.items()}
            for taken in [node, *chosen]:
                left.get(taken.name, Counter()).subtract(job.need)
            return sum(map(head.slots_in, left.values())) >= head.slots

        if self.now + job.limit_s <= shadow:
            return self.first_fit(job)
        return self.first_fit(job, head_still_fits)

    def schedule(self, queue, policy, max_reservations, pool):
        head, bookings = None, []
        if policy not in ("fcfs", "conservative") and any(
            self.closes(self.nodes[i]) < math.inf for i in pool
        ):
            policy, max_reservations = "conservative", 1
        for job in queue:
            if self.at_limit(job):
                continue
            if policy == "conservative":
                self.start_or_book(job, bookings, max_reservations)
            elif head is None:
                if nodes := self.first_fit(job):
                    self.start(job, nodes)
                elif policy == "fcfs":
                    return
                else:
                    head, (shadow, rooms) = job, self.shadow(job)
                    if shadow >= SOME_DAY:  # so the reservation goes to another job
                        policy, max_reservations = "conservative", 1
            elif nodes := self.easy_fit(job, head, shadow, rooms):
                self.start(job, nodes)
                for node in nodes:
                    if self.now + job.limit_s > shadow and node.name in rooms:
                        rooms[node.name].subtract(job.need)

    def start_or_book(self, job, bookings, max_reservations):
        def slots_over(node, times, begin):
            if begin + job.limit_s > self.closes(node):
                return 0
            within = [time for time in times if begin <= time < begin + job.limit_s]
            return min(
                (job.slots_in(self.room(node, t, bookings)) for t in within), default=job.slots
            )

        def harmless(node, chosen):
            starts = [start for _, start, nodes in bookings if node in nodes]
            return slots_over(node, starts, self.now) > chosen.count(node)

        if nodes := self.first_fit(job, harmless):
            self.start(job, nodes)
            return
        if len(bookings) == max_reservations:
            return
        changes = {until for node in self.nodes for _, until in self.holds(node)}
        changes |= {t for j, start, _ in bookings for t in (start, start + j.limit_s)}
        times = sorted({max(time, self.now + 1) for time in {self.now, *changes}})
        for time in (time for time in times if time < SOME_DAY):
            nodes = [n for n in self.usable(job) for _ in range(slots_over(n, times, time))]
            if len(nodes) >= job.slots:
                bookings.append((job, time, nodes[: job.slots]))
                return


def edges_of(cluster):
    outages, limits = cluster.rules.outages, cluster.rules.limits
    times = {t for rule in (*outages, *limits) for t in (rule.start, rule.end)}
    return sorted(times | {outage.start - outage.drain_s for outage in outages})


def replay(jobs, cluster, policy, max_reservations=500):
    """Set each job's `start` and `placed`. Those that can never run keep None."""
    jobs = [job for job in jobs if Site(cluster, []).possible(job)]
    site = Site(cluster, jobs)
    future = sorted(jobs, key=lambda job: (job.eligible, job.row))
    first, waiting = future[0].eligible, []
    edges = edges_of(cluster)
    gpu_nodes = [node for node in cluster.nodes if node.gpus]
    cpus_per_gpu = max(sum(n.cpus for n in gpu_nodes) / max(cluster.gpus, 1), 1)
    limited = bool(cluster.rules.limits)

    def rank(job):
        size = max(job.cpus, round(job.gpus * 1000) * cpus_per_gpu / 1000, 1)
        since_first, wait = max(job.eligible - first, 1), site.now - job.eligible
        return SCORES[policy](job.limit_s, size, since_first, wait), job.eligible, job.row

    while future or waiting or site.running:
        ends = [job.start + job.run_s for job in site.running]
        hung = [j for j in site.running if site.now < j.given_up_at < j.start + j.run_s]
        ends += [job.given_up_at for job in hung]
        site.now = min(ends + [job.eligible for job in future[:1]] + edges[:1])
        ended = [job for job in site.running if job.start + job.run_s == site.now]
        arrived = [job for job in future if job.eligible == site.now]
        touched = ended + arrived + [job for job in hung if job.given_up_at == site.now]
        everywhere = (limited and ended) or site.now in edges
        edges = [edge for edge in edges if edge > site.now]
        for job in ended:
            site.end(job)
        future, waiting = future[len(arrived) :], waiting + arrived
        for pool in site.pools:
            if everywhere or any(site.in_pool(job, pool) for job in touched):
                queue = sorted((job for job in waiting if site.in_pool(job, pool)), key=rank)
                site.schedule(queue, policy, max_reservations, pool)
        waiting = [job for job in waiting if job.start is None]


def causes(jobs, cluster, recorded):
    """By row, a count of the seconds of each cause, judged one second at a time."""
    site, seconds = Site(cluster, jobs), {job.row: Counter() for job in jobs}
    for site.now in range(min(job.submit for job in jobs), max(job.start for job in jobs)):
        site.running = [job for job in jobs if job.start <= site.now < job.start + job.run_s]
        waiting = [job for job in jobs if job.submit <= site.now < job.start]
        waiting.sort(key=lambda job: (job.eligible, job.row))
        for job in waiting:
            seconds[job.row][_cause(site, job, jobs, waiting, recorded)] += 1
    return seconds


def _cause(site, job, jobs, waiting, recorded):
    if site.now < job.eligible:
        return "not_eligible"
    out = [site.out_of_service(node)[0] for node in site.usable(job)]
    if out and all(lost == +capacity(n) for lost, n in zip(out, site.usable(job), strict=True)):
        return "outage"
    if site.at_limit(job):
        return "limit"
    if not site.first_fit(job):
        rooms = [site.room(node) for node in site.usable(job)]

        def enough(rooms):
            needs = (job.need - Counter(seats=SEATS)).items()
            return all(sum(room[name] for room in rooms) >= n * job.slots for name, n in needs)

        if not (site.possible(job) and enough(rooms + out)):
            return "not_enough_free"
        if not enough(rooms):
            return "outage"
        return "fragmented" if len(rooms) > 1 or job.slice else "not_enough_free"
    if not recorded:
        return "kept_back"

    pool = next(pool for pool in site.pools if site.in_pool(job, pool))
    rivals = [j for j in waiting if j.eligible <= site.now and site.in_pool(j, pool)]
    job = next(j for j in rivals if _request(j, site) == _request(job, site))  # the oldest alike
    until, nodes = _last_event(site, jobs, pool) + job.limit_s, site.first_fit(job)
    for rival in rivals:
        first_of_its_kind = next(j for j in rivals if _request(j, site) == _request(rival, site))
        blocked = rival is first_of_its_kind and not (site.at_limit(rival) or site.first_fit(rival))
        ahead = rivals.index(rival) < rivals.index(job) or rival.start < job.start
        if blocked and ahead and rival.start < until and any(map(rival.may_use, nodes)):
            return "kept_back"
    return "unexplained"


def _last_event(site, jobs, pool):
    """When a scheduler last had cause to look at the pool."""
    limited = bool(site.cluster.rules.limits)
    times = edges_of(site.cluster)
    times += [job.eligible for job in jobs if site.in_pool(job, pool)]
    for job in jobs:
        times += [job.start, job.start + job.run_s] * (limited or site.in_pool(job, pool))
    return max(time for time in times if time <= site.now)


def _request(job, site):
    limited = bool(site.cluster.rules.limits)
    wish = job.partition, job.constraint, job.gpu_type
    return (
        wish,
        job.nodes,
        job.min_nodes,
        job.cpus,
        job.mem_mb,
        job.gpus,
        job.limit_s,
        job.exclusive,
        limited and (job.user, job.account, job.qos, job.nice),
    )
