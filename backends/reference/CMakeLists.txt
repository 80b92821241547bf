ulna_module(reference USES base)
