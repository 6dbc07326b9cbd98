"""All commands, as one program."""

import signal
from typing import Any

import click

import cccdist
from cccdist.cli import crosschat, deploy, designs, mr, preparing, presenting, reference, scores, xmatch


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)  # As shells expect; click would give 1.


@click.group(
    cls=_Program,
    commands=[
        *(preparing.demo, preparing.inspect, preparing.ingest, scores.run, scores.markers, scores.explain),
        *(designs.windows, designs.compare, reference.reference, mr.mr, xmatch.xmatch),
        *(crosschat.hierarchy, crosschat.trees, presenting.report, presenting.export, deploy.deploy),
    ],
)
@click.version_option(cccdist.__version__, message="cccdist %(version)s")
def app() -> None:
    """Permutation-free cell-cell communication for single-cell atlases of any size."""
