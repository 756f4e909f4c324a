"""Check a download and build its TFDS data set."""

from absl import flags

from vps_jax.commands import shared_flags
from vps_jax.errors import UserError

REQUIRED = ("dataset",)


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "dataset", "source", "data_dir")


def run(args: flags.FlagValues) -> None:
    from vps_jax.datasets import get_dataset
    from vps_jax.datasets.base import Dataset, Source
    from vps_jax.pipeline import census, prepared
    from vps_jax.pipeline.audit import audit

    def prepare_and_describe(dataset: Dataset) -> None:
        required = () if dataset.download else ["train"]
        copy = prepared.prepare(dataset, source, args.data_dir, required)
        print(census.count_table(copy.metadata["counts"], copy.labels))
        for split, reason in copy.metadata["left_out"].items():
            print(f"\nThe {split} split is left out: {reason}")
        print("", *audit(copy), sep="\n")
        print(f"\nPrepared: {copy.path}\nCheck the labels in {copy.path / 'contact_sheet.jpg'}")

    dataset, source = get_dataset(args.dataset), Source(args.source)
    if dataset.download and not source.paths:
        raise UserError(f"give --source. {dataset.download}")
    prepare_and_describe(dataset)
    if dataset.stills:  # The same downloads usually hold what the image stage trains on.
        stills = get_dataset(dataset.stills)
        try:
            prepared.check_source(stills, source, required=["train"])
        except UserError as error:
            print(f"\nStage 1 trains on {stills.name}, which must be prepared too: {error}")
        else:
            print(f"\nStage 1 trains on {stills.name}:")
            prepare_and_describe(stills)
