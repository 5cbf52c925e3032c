"""Stages that a child process can import."""

import os

from metatrawl.errors import InputError
from metatrawl.log import event


def describe(variable, allowance):
    event(step="example", status="done")
    return os.getpid(), os.environ.get(variable), allowance.threads


def refuse(allowance):
    raise InputError("reads.fastq is not FASTQ")


def exit_silently(allowance):
    os._exit(0)
