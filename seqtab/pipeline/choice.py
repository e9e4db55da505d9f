"""Gives a project the pipeline of its flow."""

from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.bertis import BertisPipeline
from seqtab.pipeline.runner import Runner
from seqtab.schemas.project.ads import AdsProject, Project


def pipeline_for(run: Runner, project: Project) -> AdsPipeline | BertisPipeline:
    if isinstance(project, AdsProject):
        return AdsPipeline(run, project)
    return BertisPipeline(run, project)
