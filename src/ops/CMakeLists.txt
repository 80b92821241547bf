ulna_module(ops USES memory)
