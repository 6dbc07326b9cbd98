"""The `deploy` commands."""

from typing import Any

import click

import cccdist
from cccdist.cli import options as o
from cccdist.cli.options import flag, option
from cccdist.errors import InputError


def _job(threads: int, memory: str) -> o.Decorator:
    return o.together(
        click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...", help="A cccdist command."),
        option("--workers", "N", "Worker processes.", 4),
        option("--threads", "N", "Threads of each worker.", threads),
        option("--memory", "SIZE", "Memory of each worker.", memory),
    )


def _checked(context: click.Context, words: list[str]) -> list[str]:
    """The command without a leading `cccdist`, parsed now so that a typo does not wait in a queue."""
    words = words[1:] if words[0] == "cccdist" else words
    command: Any = context.find_root().command
    rest = list(words)
    while hasattr(command, "commands"):
        if not rest or rest[0] not in command.commands or rest[0] == "deploy":
            known = ", ".join(name for name in command.commands if name != "deploy")
            raise InputError(f"after `--` must come one of these commands: {known}.")
        command = command.commands[rest.pop(0)]
    command.make_context(f"cccdist {command.name}", rest)
    return words


@click.group()
def deploy() -> None:
    """Run a command on Kubernetes or SLURM."""


@deploy.command()
@_job(threads=2, memory="8GB")
@option("--image", "NAME", "Built from deploy/Dockerfile.", f"cccdist:{cccdist.__version__}")
@option("--name", "NAME", "Of the DaskJob.", "cccdist")
@option("--namespace", "NAME", "Of the DaskJob; by default kubectl's.")
@option("--volume-claim", "NAME", "A ReadWriteMany claim that holds inputs and results.")
@option("--mount-path", "DIR", "Where the claim is mounted; relative paths start here.", "/data")
@option("--s3-secret", "NAME", "A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
@option("--s3-endpoint", "URL", "Of an S3 store other than AWS's.")
@click.pass_context
def kubernetes(context: click.Context, /, command: tuple[str, ...], **options: Any) -> None:
    """Print the DaskJob that runs a command, for `kubectl apply -f -`."""
    click.echo(cccdist.deploy.kubernetes(_checked(context, list(command)), **options), nl=False)


@deploy.command()
@_job(threads=4, memory="16GB")
@option("--walltime", "MINUTES", "Of each worker's job; those that end are replaced.", 60)
@option("--partition", "NAME", "For the workers' jobs.")
@option("--account", "NAME", "To which the workers' jobs are charged.")
@option("--interface", "NAME", "The network interface that nodes share, such as ib0.")
@option("--directive", "LINE", "One more #SBATCH line, such as --qos=long.", multiple=True)
@flag("--skip-mem", "For sites that reject sbatch's --mem.")
@option("--logs", "DIR", "For the workers' logs; all nodes must see it.", "cccdist-slurm-logs")
@click.pass_context
def slurm(context: click.Context, /, command: tuple[str, ...], **options: Any) -> None:
    """Run a command here, with SLURM jobs as its workers."""
    words = _checked(context, list(command))
    with cccdist.deploy.slurm(**options):
        context.find_root().command.main(words, "cccdist", standalone_mode=False)
