ulna_module(inspect USES session)
