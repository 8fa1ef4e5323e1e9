"""The scheduler's own settings and its partitions, from slurm.conf or what scontrol shows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from queuewright.errors import InputError
from queuewright.formats.clusters.files import placed
from queuewright.formats.clusters.slurm_conf import Setting, SlurmConf
from queuewright.formats.slurm_settings import values
from queuewright.formats.slurm_settings.keys import KEYS
from queuewright.formats.slurm_settings.values import items, whole, words
from queuewright.model.slurm import Partition, Preemption, Slurm

# What bears on scheduling and is not modelled, each with a pattern of the values that do nothing.
_OTHER_KEYS = {
    "CompleteWait": "0",
    "JobRequeue": "1",
    "Licenses": "",
    "MCSPlugin": "mcs/none",
    "OverTimeLimit": "0",
    "PreemptParameters": "",
    "PrioritySiteFactorPlugin": "site_factor/none",
    "PriorityUsageResetPeriod": "none",
    "SelectTypeParameters": r"none|(,?cr_((core_|cpu_)?memory|core_default_dist_block))+",
    "SuspendTime": "none|infinite|-1|0",
    "TopologyPlugin": "topology/(none|default|flat)",
}
_OTHER_PARTITION_KEYS = {
    "ExclusiveTopo": "no",
    "ExclusiveUser": "no",
    "GraceTime": "0",
    "LLN": "no",
    "MaxCPUsPerNode": "unlimited|infinite",
    "MaxCPUsPerSocket": "unlimited|infinite",
    "OverSubscribe": "no|exclusive|(force|yes):1",
    "OverTimeLimit": "none|0",
    "Shared": "no|exclusive|(force|yes):1",
    "State": "up",
}
_HARMLESS_OPTION = re.compile(
    "default_queue_depth=100|sched_interval=60|partition_job_depth=0|batch_sched_delay=3"
    "|max_script_size=.*|max_submit_line_size=.*|max_array_tasks=.*|step_retry_.*|.*_wait_nodes"
    "|kill_invalid_depend|nohold_on_prolog_fail|no_env_cache|ignore_.*_validation"
)


def scheduler_of(conf: SlurmConf, not_modelled: list[str]) -> Slurm:
    options = dict(_options(conf))
    slurm = Slurm()
    for name, key in KEYS.items():
        if key.is_option and name in options:
            try:
                slurm = key.applied(slurm, options[name])
            except InputError:
                continue  # Slurm too logs an error, and runs on the default
            del options[name]
        elif not key.is_option and (setting := conf.settings.get(name)):
            with placed(f"{setting.place}: {key.name}"):
                slurm = key.applied(slurm, setting.text)
                not_modelled += [f"{key.name}={text}" for text in key.left_out(setting.text)]
    spelled = (f"{name}={text}" if text else name for name, text in options.items())
    not_modelled += [option for option in spelled if not _HARMLESS_OPTION.fullmatch(option)]
    not_modelled += _others(conf.settings, _OTHER_KEYS)
    partitions = {
        name: _partition(settings, slurm.preemption, not_modelled)
        for name, settings in conf.partitions.items()
    }
    return replace(slurm, partitions=partitions)


def exclusive_partitions(conf: SlurmConf) -> frozenset[str]:
    whole_nodes = _text(conf.settings, "selecttype") == "select/linear"
    return frozenset(
        name
        for name, settings in conf.partitions.items()
        if whole_nodes or _text(settings, "oversubscribe", "shared") == "exclusive"
    )


def enforces_limits(conf: SlurmConf) -> bool:
    return bool(
        words(_text(conf.settings, "accountingstorageenforce")) & {"limits", "safe", "all", "2"}
    )


def partition_qos(conf: SlurmConf) -> dict[str, str]:
    """Each partition's own QOS, or ""."""
    return {name: _text(settings, "qos") for name, settings in conf.partitions.items()}


def partitions_that_allow(conf: SlurmConf, qos: str) -> frozenset[str]:
    def allows(settings: Mapping[str, Setting]) -> bool:
        allowed = words(_text(settings, "allowqos")) - {"all"}
        return qos in allowed if allowed else qos not in words(_text(settings, "denyqos"))

    return frozenset(name for name, settings in conf.partitions.items() if allows(settings))


def _text(settings: Mapping[str, Setting], *names: str) -> str:
    return next((settings[name].text.lower() for name in names if name in settings), "")


def _options(conf: SlurmConf) -> Iterator[tuple[str, str]]:
    # Where requeue_delay is not set, a requeued job waits for its credential to expire.
    if expiry := re.search(r"cred_expire=([0-9]+)", _text(conf.settings, "authinfo")):
        yield "requeue_delay", expiry[1]
    # Slurm searches the text for each option, so that of two the first counts.
    for option in reversed(items(_text(conf.settings, "schedulerparameters"))):
        name, _, text = option.partition("=")
        yield name, text


def _others(settings: Mapping[str, Setting], keys: Mapping[str, str]) -> list[str]:
    return [
        f"{name}={settings[name.lower()].text}"
        for name, harmless in keys.items()
        if (text := _text(settings, name.lower())) and not re.fullmatch(harmless, text)
    ]


def _partition(
    settings: Mapping[str, Setting], preemption: Preemption, not_modelled: list[str]
) -> Partition:
    def priority(name: str) -> int:
        # The old key Priority sets both, and wins over the new ones.
        setting = settings.get("priority") or settings.get(name) or Setting("1", "")
        with placed(setting.place):
            return whole(setting.text, most=65_535)

    partition = Partition(tier=priority("prioritytier"), priority=priority("priorityjobfactor"))
    if setting := settings.get("tresbillingweights"):
        with placed(setting.place):
            partition = replace(partition, billing=values.weights(setting.text) or {"cpu": 0})
            others = values.other_weights(setting.text)
        not_modelled += [f"TRESBillingWeights={text}" for text in others]
    if preemption.by == "partition" and (setting := settings.get("preemptmode")):
        with placed(setting.place):
            mode = values.preempt_mode(setting.text)
        # scontrol shows the cluster's mode for a partition that has none of its own.
        partition = replace(partition, preempt_mode=None if mode == preemption.mode else mode)
        not_modelled += [f"PreemptMode={text}" for text in values.other_preempt_modes(setting.text)]
    not_modelled += _others(settings, _OTHER_PARTITION_KEYS)
    return partition
