"""Check a download and build its TFDS data set."""

from argparse import ArgumentParser, Namespace

from vps_jax.commands import flags
from vps_jax.errors import UserError


def add_flags(parser: ArgumentParser) -> None:
    flags.add(parser, required="dataset", optional="source data_dir")


def run(args: Namespace) -> None:
    from vps_jax.datasets import census, get_dataset, prepared
    from vps_jax.datasets.base import Source

    dataset, source = get_dataset(args.dataset), Source(args.source)
    if dataset.download and not source.paths:
        raise UserError(f"give --source. {dataset.download}")
    copy = prepared.prepare(dataset, source, args.data_dir, () if dataset.download else ["train"])
    print(census.count_table(copy.metadata["counts"], copy.labels))
    for split, reason in copy.metadata["left_out"].items():
        print(f"\nThe {split} split is left out: {reason}")
    print(f"\nPrepared: {copy.path}\nCheck the labels in {copy.path / 'contact_sheet.jpg'}")
    if dataset.stills:  # The same downloads usually hold what the image stage trains on.
        try:
            prepared.check_source(get_dataset(dataset.stills), source, required=["train"])
        except UserError as error:
            print(f"\nStage 1 trains on {dataset.stills}, which must be prepared too: {error}")
        else:
            print(f"\nStage 1 trains on {dataset.stills}:")
            run(Namespace(**vars(args) | {"dataset": dataset.stills}))
