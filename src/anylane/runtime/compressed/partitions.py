"""What BC6H and BC7 share: the ways to part a block into subsets, each with two ends, and the blend of those."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anylane.runtime.compressed.bits import TEXELS, Numbers, pick

# A word is a partition, with a letter for the subset of each texel in reading order. A capital is its subset's anchor.
_IN_TWO = """
AabbaabbaabbaabB AaabaaabaaabaaaB AbbbabbbabbbabbB AaabaabbaabbabbB
AaaaaaabaaabaabB AabbabbbabbbbbbB AaabaabbabbbbbbB AaaaaaabaabbabbB
AaaaaaaaaaabaabB AabbabbbbbbbbbbB AaaaaaababbbbbbB AaaaaaaaaaababbB
AaababbbbbbbbbbB AaaaaaaabbbbbbbB AaaabbbbbbbbbbbB AaaaaaaaaaaabbbB
AaaabaaabbbabbbB AbBbaaabaaaaaaaa AaaaaaaaBaaabbba AbBbaabbaaabaaaa
AaBbaaabaaaaaaaa AaaabaaaBbaabbba AaaaaaaaBaaabbaa AbbbaabbaabbaaaB
AaBbaaabaaabaaaa AaaabaaaBaaabbaa AbBaabbaabbaabba AaBbabbaabbabbaa
AaababbbBbbabaaa AaaabbbbBbbbaaaa AbBbaaabbaaabbba AaBbbaabbaabbbaa
AbababababababaB AaaabbbbaaaabbbB AbabbaBaababbaba AabbaabbBbaabbaa
AaBbbbaaaabbbbaa AbabababBabababa AbbabaababbabaaB AbabbabababaabaB
AbBbaabbbbaabbba AaabaabbBbaabaaa AaBbaabaabaabbaa AaBbbabbbbabbbaa
AbBabaabbaababba AabbbbaabbaaaabB AbbaabbabaabbaaB AaaaabBaabbaaaaa
AbaabbBaabaaaaaa AaBaabbbaabaaaaa AaaaaaBaabbbaaba AaaaabaaBbbaabaa
AbbabbaabaabaabB AabbabbabbaabaaB AbBaaabbbaabbbaa AaBbbaabbbaaabba
AbbabbaabbaabaaB AbbaaabbaabbbaaB AbbbbbbabaaaaaaB AaabbaaabbbaabbB
AaaabbbbaabbaabB AaBbaabbbbbbaaaa AaBaaababbbabbba AbaaabaaabbbabbB
"""
_IN_THREE = """
AabBaabbaccbcccC AaaBaabbCcbbcccb AaaacaabCcbbccbB AccCaaccaabbabbB
AaaaaaaaBbccbbcC AabBaabbaaccaacC AacCaaccbbbbbbbB AabbaabbCcbbccbB
AaaaaaaaBbbbcccC AaaabbbbBbbbcccC AaaabbBbcccccccC AabcaaBcaabcaabC
AbbcabBcabbcabbC AbccaBccabccabcC AabBabbcbbccbccC AabBcaabCcaaccca
AaaBaabbabbcbbcC AbbBaabbCaabccaa AaaabbccBbccbbcC AacCaaccaaccbbbB
AbbBabbbacccaccC AaaBaaabCccbcccb AaaaaaBbabccabcC AaaabbaaCcBaccba
AbcCaBccaabbaaaa AabcaabcBbcccccC AbbabcCbBccbabba AaaaabBabcCbbccb
AaccbbacBbacaacC AbbaaBbacaaccccC AabbabccabCcaabB AaaacaaaCcbbcccB
AaaaaaacBbccbccC AccCaaccaabcaabB AabBaabcaaccaccC AbcaaBcaabCaabca
AaaabbBbccCcaaaa AbcabcabCaBcabca AbcacabcBCababca AabbccaabbCcaabB
AabbbbCcccaaaabB AbaBababcccccccC AaaaaaaaCbcbcbcB AaccbBccaaccbbcC
AacCaabbaaccaabB AccabcCbaccabccB AbabccCcccccabaB AaaacbcbCbcbcbcB
AbaBababababcccC AccCabbbacccabbB AaacbBbcaaacbbbC AaaacBbccbbccbbC
AcccaBbbabbbaccC AaacbbbcBbbcaaaC AbbaaBbaabbacccC AaaaaaaacbBccbbC
AbbaaBbacccccccC AaccaabbaaBbaacC AaccbbccBbccaacC AaaaaaaaaaaacBbC
AaaCaaabaaacaaaB AcccbcccacccBccC AbaBcccccccccccC AbbBcabbCcabccca
"""
_WHOLE = 64
"""The sum of the two ends' weights."""


class Partitions(NamedTuple):
    """Each has a row for each partition, and a column for each texel."""

    subsets: Numbers
    anchors: NDArray[np.bool_]

    def chosen(self, numbers: Numbers) -> Partitions:
        return Partitions(self.subsets[numbers.ravel()], self.anchors[numbers.ravel()])


def _parse(words: str) -> Partitions:
    letters = np.array([list(word) for word in words.split()])
    return Partitions(np.char.lower(letters).view(np.int32) - ord("a"), np.char.isupper(letters))


PARTITIONS = {1: _parse("A".ljust(TEXELS, "a")), 2: _parse(_IN_TWO), 3: _parse(_IN_THREE)}
"""By the number of subsets."""


def weights_of(indices: Numbers, width: int) -> Numbers:
    """Those of the second end, which are evenly spaced and then rounded."""
    weights: Numbers = np.rint(np.linspace(0, _WHOLE, 1 << width)).astype(np.int32)[indices]
    return weights


def blend(ends: Numbers, subsets: Numbers, weights: Numbers) -> Numbers:
    """From (blocks, ends, channels), with two ends for each subset, and (blocks, texels, channels) of weights."""
    first, second = pick(ends, 2 * subsets), pick(ends, 2 * subsets + 1)
    blended: Numbers = ((_WHOLE - weights) * first + weights * second + _WHOLE // 2) // _WHOLE
    return blended
