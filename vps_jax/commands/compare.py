"""Not built."""

from argparse import ArgumentParser, Namespace


def add_flags(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> None:
    raise NotImplementedError
