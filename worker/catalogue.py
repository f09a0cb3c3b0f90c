"""The files that a rental fetches for itself, in sets. They serve 32 GiB sectors only."""

import json
from dataclasses import dataclass
from pathlib import Path

ORIGIN = "https://pub-08ae819c828244bdbe5f615fd8c5e144.r2.dev"  # Curio's own default
GATEWAY = f"{ORIGIN}/ipfs/"
PARAMS, BENCH_INPUT = ("porep", "snap"), "c1"
MIB, GIB = 1024**2, 1024**3
POREP = (
    "v28-stacked-proof-of-replication-merkletree-poseidon_hasher-8-8-0-sha256_hasher-"
    "82a357d2f2ca81dc61bb45f4a762807aedee1b0a53fd6c4e77b46a01bfef7820"
)
SNAP = (
    "v28-empty-sector-update-merkletree-poseidon_hasher-8-8-0-"
    "3b7f44a9362e3985369454947bc94022e118211e49fd672d52bec1cbfd599d18"
)


@dataclass(frozen=True)
class File:
    name: str
    source: str  # a cid at the gateway, or a whole URL
    digest: str  # the first 16 bytes of BLAKE2b-512; with none, the file need only be JSON
    size: int = MIB  # a rough size, used only to weigh the file's part in the progress


SETS = {
    "porep": [
        File(f"{POREP}.vk", "Qmf93EMrADXAK6CyiSfE8xx45fkMfR3uzKEPCvZC1n2kzb", "0c7b4aac1c40fdb7eb82bc355b41addf"),
        File(
            f"{POREP}.params",
            "QmengpM684XLQfG8754ToonszgEg2bQeAGUan5uXTHUQzJ",
            "6a388072a518cf46ebd661f5cc46900a",
            44 * GIB,
        ),
    ],
    "snap": [
        File(f"{SNAP}.vk", "QmdFFUe1gcz9MMHc6YW8aoV48w4ckvcERjt7PkydQAMfCN", "3a6941983754737fde880d29c7094905"),
        File(
            f"{SNAP}.params",
            "QmNPc75iEfcahCwNKdqnWLtxnjspUGGR4iscjiz3wP3RtS",
            "1b3cfd761a961543f9eb273e435a06a2",
            33 * GIB,
        ),
    ],
    BENCH_INPUT: [File("c1.json", f"{ORIGIN}/c1.json", "", 49 * MIB)],
}


def sets(other: str) -> dict[str, list[File]]:
    """The sets of files. `other` may name a JSON file of the same shape that replaces them, as tests do."""
    if not other:
        return SETS
    return {name: [File(**file) for file in files] for name, files in json.loads(Path(other).read_text()).items()}
