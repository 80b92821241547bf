ulna_module(graph USES ops)
