"""Writing BGZF, the gzip of small blocks that htslib can index. Parts are compressed apart, and then joined."""

import struct

from isal import isal_zlib

_BLOCK = 0xFF00 // 2
"""Half of htslib's, so that no content can compress to more than a block may hold."""
_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
BGZF_END = _HEADER + bytes.fromhex("1b0003000000000000000000")


def bgzf_blocks(content: bytes | memoryview) -> bytes:
    blocks = []
    for start in range(0, len(content), _BLOCK):
        packed = isal_zlib.compress(plain := content[start : start + _BLOCK], level=1, wbits=-15)
        size, check = struct.pack("<H", len(packed) + 25), struct.pack("<II", isal_zlib.crc32(plain), len(plain))
        blocks += [_HEADER, size, packed, check]
    return b"".join(blocks)
