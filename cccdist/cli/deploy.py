"""The `deploy` commands."""

from typing import Annotated, Any

from typer import Argument, Context, Option, Typer, echo

import cccdist
from cccdist.errors import InputError

app = Typer(help="Run a command on Kubernetes or SLURM.", no_args_is_help=True, rich_markup_mode=None)

Command = Annotated[list[str], Argument(metavar="-- COMMAND...", help="A cccdist command.", show_default=False)]
Workers = Annotated[int, Option(metavar="N", help="Worker processes.")]
Threads = Annotated[int, Option(metavar="N", help="Threads of each worker.")]
Memory = Annotated[str, Option(metavar="SIZE", help="Memory of each worker.")]


def _checked(context: Context, words: list[str]) -> list[str]:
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


def _options(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if name not in ("context", "command")}


@app.command()
def kubernetes(
    context: Context,
    command: Command,
    image: Annotated[str, Option(help="Built from deploy/Dockerfile.")] = f"cccdist:{cccdist.__version__}",
    name: Annotated[str, Option(help="Of the DaskJob.")] = "cccdist",
    namespace: str | None = None,
    workers: Workers = 4,
    threads: Threads = 2,
    memory: Memory = "8GB",
    volume_claim: Annotated[str | None, Option(help="A ReadWriteMany claim that holds inputs and results.")] = None,
    mount_path: Annotated[str, Option(help="Where the claim is mounted; relative paths start here.")] = "/data",
    s3_secret: Annotated[str | None, Option(help="A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")] = None,
    s3_endpoint: Annotated[str | None, Option(metavar="URL", help="Of an S3 store other than AWS's.")] = None,
) -> None:
    """Print the DaskJob that runs a command, for `kubectl apply -f -`."""
    options = _options(locals())
    echo(cccdist.deploy.kubernetes(_checked(context, command), **options), nl=False)


@app.command()
def slurm(
    context: Context,
    command: Command,
    workers: Workers = 4,
    threads: Threads = 4,
    memory: Memory = "16GB",
    walltime: Annotated[int, Option(metavar="MINUTES", help="Of each worker's job; those that end are replaced.")] = 60,
    partition: str | None = None,
    account: str | None = None,
    interface: Annotated[str | None, Option(help="The network interface that nodes share, such as ib0.")] = None,
    directive: Annotated[list[str] | None, Option(help="One more #SBATCH line, such as --qos=long.")] = None,
    skip_mem: Annotated[bool, Option("--skip-mem", help="For sites that reject sbatch's --mem.")] = False,
    logs: Annotated[
        str, Option(metavar="DIR", help="For the workers' logs; all nodes must see it.")
    ] = "cccdist-slurm-logs",
) -> None:
    """Run a command here, with SLURM jobs as its workers."""
    directive = directive or []
    options = _options(locals())
    words = _checked(context, command)
    with cccdist.deploy.slurm(**options):
        context.find_root().command.main(words, "cccdist", standalone_mode=False)
