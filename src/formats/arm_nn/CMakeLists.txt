ulna_module(formats_arm_nn USES formats_common)
