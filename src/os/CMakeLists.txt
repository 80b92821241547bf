ulna_module(os USES base)
