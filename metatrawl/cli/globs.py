"""Letting an option take all the paths that a shell makes of a pattern, as in `--isolates iso/*.fasta`."""

from pathlib import Path

import click

from metatrawl.archives.runs import GROUP_OF_RUNS, RUN
from metatrawl.genomes.names import fasta_stem
from metatrawl.sheets.fastq_names import FASTQ_ENDING

_ANNOTATIONS = {".gff", ".gff3", ".gbk", ".gbff", ".gb"}


class GlobbingCommand(click.Command):
    """Repeats an option that takes several paths for each further path that follows it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        repeatable = (param for param in self.params if param.multiple and isinstance(param.type, click.Path))
        flags = {flag for param in repeatable for flag in param.opts}
        words, flag, first = list[str](), "", ""
        for word in args:
            if word.startswith("-"):
                flag, _, first = word.partition("=")
            elif not first:
                first = word
            elif flag in flags and _is_of_the_pattern(Path(word), Path(first)):
                words.append(flag)
            words.append(word)
        return super().parse_args(ctx, words)


def _is_of_the_pattern(path: Path, first: Path) -> bool:
    """Any other word may be an argument of the command, such as an accession or a list of them."""
    if path.is_dir():
        return not (RUN.fullmatch(str(path)) or GROUP_OF_RUNS.fullmatch(str(path)))
    has_sequences = fasta_stem(path) != path.name or FASTQ_ENDING.search(path.name) or _ANNOTATIONS & {*path.suffixes}
    return bool(has_sequences) or path.name == first.name
