ulna_module(runtime USES graph)
