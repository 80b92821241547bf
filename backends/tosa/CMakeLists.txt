ulna_module(tosa USES cpu formats_tosa passes reference runtime)
