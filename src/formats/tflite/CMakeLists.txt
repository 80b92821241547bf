ulna_module(formats_tflite USES formats_common)
ulna_schema(formats_tflite schema.fbs --scoped-enums --reflect-names)
ulna_schema(formats_tflite metadata.fbs --scoped-enums)
# Otherwise FlexBuffers' parsing of numbers, which we never reach, needs libflatbuffers.
target_compile_definitions(ulna_formats_tflite PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)

# Static, so that libulna needs only the language's runtimes. Debian's libz.a can go into a shared
# library only if its symbols stay local there, which `ulna_exports` sees to.
find_library(MINIZIP_ARCHIVE libminizip.a REQUIRED)
find_library(ZLIB_ARCHIVE libz.a REQUIRED)
target_link_libraries(ulna_formats_tflite PRIVATE ${MINIZIP_ARCHIVE} ${ZLIB_ARCHIVE})
