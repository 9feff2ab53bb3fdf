"""Set this run's verification accuracies beside the frequency paper's."""

from faceaudit.jobs.job import Job
from faceaudit.jobs.tables import publish
from faceaudit.papers.frequency import table_1


def run(job: Job) -> None:
    metrics = job.read("metrics")
    title = (
        f"Table 1. Verification accuracy in percent, and its spread over the groups, on {metrics['dataset'].iloc[0]}."
    )
    publish(job, "frequency_table_1", table_1(metrics, job.settings["by"]), title)
