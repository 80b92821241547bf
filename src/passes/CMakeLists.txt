ulna_module(passes USES graph)
