"""`qw cluster`."""

from pathlib import Path
from typing import Annotated

from queuewright.cli.app import app
from queuewright.cli.options import OUTPUT, Common, check_output


@app.command(sort_key=22)
def cluster(
    *files: Path, output: Annotated[Path | None, OUTPUT] = None, common: Common = Common()
) -> None:
    """Show the cluster that some files describe, and where they contradict each other.

    It reads slurm.conf, gres.conf, topology.conf or their folder, topology.yaml,
    cluster.toml, a table of nodes, and the output of scontrol show nodes,
    pbsnodes -a, ibnetdiscover and nvidia-smi topo -m.

    Args:
        files: One or more. Where they differ, the later counts.
        output: Also write it all as a cluster.toml, or its switches as a topology.conf.
    """
    check_output(output, *files)
    with common.working() as stage:
        from queuewright.cli.results import cluster as results
        from queuewright.formats.clusters.read import survey_cluster
        from queuewright.formats.clusters.write import write_cluster

        stage("Reading")
        survey = survey_cluster(*files)
        if output:
            check_output(output, *map(Path, survey.paths))
            stage(f"Writing {output.name}")
            write_cluster(survey.cluster, output)
    common.show(results.of_survey(survey, output))
