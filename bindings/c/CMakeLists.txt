ulna_module(c USES base)
