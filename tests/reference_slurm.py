"""Slurm's priorities and loops, as slowly and plainly as they can be written."""

import math
from collections import Counter
from itertools import count

from queuewright.model.slurm import Partition
from tests.reference import Site, capacity, edges_of


class SlurmSite(Site):
    def __init__(self, cluster, jobs, slurm):
        super().__init__(cluster, jobs)
        self.slurm, self.jobs, self.ended = slurm, jobs, []
        self.since = {job.row: job.eligible for job in jobs}
        self.cancelled_at, self.preemptions, self.factors = {}, Counter(), {}

    def end(self, job):
        super().end(job)
        self.ended.append((job, job.start, self.now))

    def usage(self, account, user=None):
        half_life_s, total = self.slurm.priority.half_life_s, 0
        for job, start, end in self.ended + [(job, job.start, self.now) for job in self.running]:
            if account in self.lineage(job.account) and user in (None, job.user):
                billing = self.slurm.partitions.get(job.partition, Partition()).billing or {
                    "cpu": 1
                }
                rate = billing["cpu"] * job.cpus + billing.get("gres/gpu", 0) * job.gpus
                rate *= self.slurm.qos[job.qos].usage_factor
                weight = [
                    2 ** ((t - self.now) / half_life_s) if half_life_s else t for t in (start, end)
                ]
                total += rate * (weight[1] - weight[0])
        return total

    def lineage(self, account):
        above = [
            a.parent for a in self.slurm.associations if (a.account, a.user) == (account, None)
        ]
        return [account, *(self.lineage(above[0]) if above else [])]

    def rank_users(self):
        """Sort the users by their own and their ancestors' usage for their shares."""
        listed = self.slurm.associations
        level = {a: float(f"{self.usage(a.account, a.user) / a.shares:.9e}") for a in listed}

        def path(user):
            accounts = {a.account: a for a in listed if a.user is None}
            return [*(accounts[name] for name in self.lineage(user.account)[-2::-1]), user]

        def is_ahead(one, other):
            for mine, theirs in zip(path(one), path(other), strict=False):
                if mine != theirs:
                    return level[mine] < level[theirs]
            return False

        users = [a for a in listed if a.user]
        for user in users:
            ahead = sum(is_ahead(other, user) for other in users)
            self.factors[user.account, user.user] = (len(users) - ahead) / len(users)

    def priority(self, job):
        weights, slurm = self.slurm.priority, self.slurm
        age_s = max(self.now - self.now % weights.calc_period_s - self.since[job.row], 0)
        of_cpus = job.cpus / self.cluster.cpus
        of_nodes = (job.min_nodes or job.nodes) / len(self.nodes)
        factors = {
            "age": min(age_s / weights.max_age_s, 1),
            "fairshare": self.factors[job.account, job.user],
            "size": of_cpus if self.nodes[0].pooled else (of_cpus + of_nodes) / 2,
            "qos": slurm.qos[job.qos].priority / max(q.priority for q in slurm.qos.values()),
        }
        points = sum(getattr(weights, name) * factor for name, factor in factors.items())
        return math.floor(max(points - job.nice, 1))

    def tier(self, job):
        return self.slurm.partitions.get(job.partition, Partition()).tier

    def in_order(self, waiting):
        def place(job):
            return -self.tier(job), -self.priority(job), self.since[job.row], job.eligible, job.row

        return sorted((job for job in waiting if job.start is None), key=place)

    def may_reserve(self, job):
        loop = self.slurm.backfill
        old_enough = self.now - self.since[job.row] >= loop.min_age_reserve_s
        return old_enough and self.priority(job) >= loop.min_prio_reserve

    def main_loop(self, waiting):
        barred, failed = set(), set()

        def fit(job):
            return self.first_fit(job, lambda node, chosen: node.name not in barred)

        for job in self.in_order(waiting):
            if job.partition in failed or self.at_limit(job):
                continue
            if fit(job) or self.preempt_for(job, fit):
                self.start(job, fit(job))
            elif self.may_reserve(job):
                failed.add(job.partition)
                barred |= {node.name for node in self.nodes if self.in_partition(job, node)}

    def preempt_for(self, job, fit):
        rule = self.slurm.preemption
        aside = [
            other
            for other in self.running
            if rule.by == "partition"
            and self.tier(other) < self.tier(job)
            and other.start + rule.exempt_s <= self.now
            and any(map(job.may_use, other.placed))
        ]
        aside.sort(key=lambda other: (-self.tier(other), -other.slots, other.eligible, other.row))
        self.running = [other for other in self.running if other not in aside]
        possible, victims = fit(job), []
        for other in aside:
            self.running.append(other)
            if possible and not fit(job):
                victims.append(self.running.pop())
        for victim in victims:
            self.running.append(victim)
            self.end(victim)
            self.preemptions[victim.row] += 1
            if rule.mode == "cancel":
                self.cancelled_at[victim.row] = self.now
            else:
                self.since[victim.row], victim.start = self.now + rule.requeue_delay_s, None
        return bool(possible)

    def backfill(self, waiting):
        """Return how many jobs it started."""
        loop, tested, reserved, bookings = self.slurm.backfill, Counter(), Counter(), []
        started = 0
        for job in self.in_order(waiting):
            if tested["all"] == loop.max_job_test or started == (loop.max_job_start or None):
                break
            shares = {
                "all": 0,
                ("user", job.user): loop.max_job_user,
                ("partition", job.partition): loop.max_job_part,
            }
            if self.at_limit(job) or any(0 < most <= tested[k] for k, most in shares.items()):
                continue
            tested.update(list(shares))
            has_room = reserved[job.partition] != (loop.job_part_count_reserve or None)
            may_book, before = has_room and self.may_reserve(job), len(bookings)
            if self.nodes[0].pooled:
                self.start_or_book(job, bookings, before + may_book)
                if len(bookings) > before and bookings[-1][1] > self.now + loop.window_s:
                    bookings.pop()
            else:
                self.start_or_reserve_nodes(job, bookings, may_book)
            reserved[job.partition] += len(bookings) - before
            started += job.start is not None
        return started

    def start_or_reserve_nodes(self, job, bookings, may_book):
        loop = self.slurm.backfill

        def is_clear(node, time):
            """Nothing goes between two reservations of one node."""
            spans = [(begin, end) for nodes, begin, end in bookings if node in nodes]
            before = all(time + job.limit_s < begin for begin, _ in spans)
            after = all(time >= end for _, end in spans)
            return (before or after) and time + job.limit_s <= self.closes(node)

        def unreserved(node, chosen):
            return all(self.now + job.limit_s < b for nodes, b, _ in bookings if node in nodes)

        if nodes := self.first_fit(job, unreserved):
            self.start(job, nodes)
            return
        ends = {until for node in self.nodes for _, until in self.holds(node)}
        times = {max(time, self.now + 1) for time in (0, *ends, *(end for *_, end in bookings))}
        for time in sorted(time for time in times if may_book and time <= self.now + loop.window_s):
            nodes, slots = [], 0
            for node in self.usable(job):
                offer = job.slots_in(capacity(node))
                ready = offer and job.slots_in(self.room(node, time)) == offer
                if slots < job.slots and ready and is_clear(node, time):
                    nodes, slots = [*nodes, node], slots + offer
            if slots >= job.slots:
                span = (t - t % loop.resolution_s for t in (time, time + job.limit_s))
                bookings.append((nodes, *span))
                return


def replay(jobs, cluster, slurm):
    """Set each job's `start` and `placed`, going second by second. Return the site."""
    jobs = [job for job in jobs if Site(cluster, []).possible(job)]
    site, edges, loop = SlurmSite(cluster, jobs, slurm), edges_of(cluster), slurm.backfill
    changed, backfilled_at = False, None
    site.now = -1
    while site.running or any(job.start is None for job in jobs):
        now = site.now = site.now + 1
        happened = now % slurm.priority.calc_period_s == 0
        if happened:
            site.rank_users()
        happened |= now in edges or now in site.since.values()
        for again in count():
            ending = [job for job in site.running if job.start + job.run_s == now]
            for job in ending:
                site.end(job)
            backfills = changed and now % loop.interval_s == 0
            if not (ending or (not again and (happened or backfills))):
                break
            waiting = [j for j in jobs if j.start is None and site.since[j.row] <= now]
            site.main_loop(waiting)
            changed = loop.enabled and any(job.start is None for job in waiting)
            if changed and now % loop.interval_s == 0 and backfilled_at != now:
                changed, backfilled_at = site.backfill(waiting) > 0, now
    return site
