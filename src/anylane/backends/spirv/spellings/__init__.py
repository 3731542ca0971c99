"""How each op that lowering leaves is written, in any stage."""

from anylane.backends.spirv.spellings import arithmetic, images, memory, overrides, ray_queries, synchronisation

SPELLINGS = {
    **arithmetic.SPELLINGS,
    **memory.SPELLINGS,
    **overrides.SPELLINGS,
    **images.SPELLINGS,
    **ray_queries.SPELLINGS,
    **synchronisation.SPELLINGS,
}
