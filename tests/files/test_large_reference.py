import gzip

import pytest

from metatrawl.errors import InputError
from metatrawl.genomes import size
from metatrawl.genomes.parsing import read_genomes


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_fixed_reference_past_the_limit_is_refused_with_the_command_to_use(tmp_path, monkeypatch, pack, line_end):
    text = b">a CAT GAG TAG\nACGTAC\nGT\n>b\nACGT\n".replace(b"\n", line_end)
    (fasta := tmp_path / ("r.fna" if pack is bytes else "r.fna.gz")).write_bytes(pack(text))
    (stb := tmp_path / "r.stb").write_text("a\tg\nb\tg\n")
    monkeypatch.setattr(size, "_COUNTED_AT_ONCE", 5)
    monkeypatch.setattr(size, "MAX_REFERENCE_BASES", 12)
    assert [genome.name for genome in read_genomes(fasta, stb)[0]] == ["g"]
    monkeypatch.setattr(size, "MAX_REFERENCE_BASES", 11)
    with pytest.raises(InputError, match=r"r\.fna.* 11 bases.*run --genomes FOLDER"):
        read_genomes(fasta, stb)
