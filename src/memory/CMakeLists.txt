ulna_module(memory USES os)
