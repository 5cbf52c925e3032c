import gzip

import pytest

from metatrawl.errors import InputError
from metatrawl.genomes.parsing import read_genomes

FASTA = ">b two words\nACGTAC\nGT\n>a\nacgn\n>c\nTTTT\n"
STB = "b\tG\na\tG\nc\t007\n"
GENES = ">b_1 # 2 # 7 # 1 # ID=1_1\nCGTACG\n"


def read(tmp_path, fasta=FASTA, stb=STB, genes=GENES):
    paths = [tmp_path / name for name in ("ref.fna", "ref.stb", "genes.fna")]
    for path, text in zip(paths, (fasta, stb, genes), strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    genomes, decoy = read_genomes(*paths)
    return {g.name: (g.reference.scaffolds, g.reference.bases.tolist(), g.genes.names) for g in genomes}, decoy


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"fasta": "\ufeff" + FASTA.replace("\n", "\r\n\r\n")},
        {"fasta": gzip.compress(FASTA.encode())},
        {"stb": "My bins\n\nscaffold\tbin\n" + STB.replace("\t", " \t ")},
        {"stb": "\ufeff" + STB.replace("\t", ",").replace("\n", "\r\n")},
        {"stb": '"b";"G"\n"a";"G"\n;\n"c";"007"'},
        {"stb": STB.replace("\t", "   ") * 2},
    ],
)
def test_files_as_people_save_them(tmp_path, change):
    expected = {"007": (("c",), [3] * 4, ()), "G": (("a", "b"), [0, 1, 2, 4, 4, 0, 1, 2, 3, 0, 1, 2, 3], ("b_1",))}
    assert read(tmp_path, **change) == (expected, None)


def test_scaffolds_of_no_genome_are_decoys(tmp_path):
    genomes, decoy = read(tmp_path, stb="b\tG\n")
    assert (list(genomes), decoy.scaffolds) == (["G"], ("a", "c"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fasta": "ACGT\n"}, "ref.fna is not a FASTA file"),
        ({"fasta": ">b\nMKLE\n"}, "ref.fna is not DNA"),
        ({"fasta": gzip.compress(FASTA.encode())[:-12]}, "ref.fna is cut short"),
        ({"fasta": FASTA + ">a\nGG\n"}, "2 scaffolds named a"),
        ({"stb": "G\tb\n"}, "ref.stb names no scaffold"),
        ({"stb": STB + "a\tH\n"}, "has 2 genomes for it"),
        ({"genes": ">b_1 # 2 # 9 # 1\nA\n"}, "does not lie within"),
        ({"genes": ">z_1 # 2 # 3 # 1\nA\n"}, "which the reference does not have"),
        ({"genes": ">gene one\nA\n"}, "is not Prodigal's"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, **change)
