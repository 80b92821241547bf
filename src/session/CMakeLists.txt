ulna_module(session USES backends formats_arm_nn formats_onnx formats_saved formats_tflite formats_tosa passes runtime)
set_source_files_properties(session.cpp PROPERTIES
                            COMPILE_DEFINITIONS ULNA_VERSION="${PROJECT_VERSION}")
