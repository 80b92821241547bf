# For `find_package(Armnn)`, given -DArmnn_DIR=PREFIX/lib/ulna-armnn. Every target is the one library.
find_package(ulna REQUIRED CONFIG PATHS "${CMAKE_CURRENT_LIST_DIR}/../cmake/ulna" NO_DEFAULT_PATH)
foreach(name Armnn armnnUtils armnnSerializer armnnDeserializer armnnTfLiteParser armnnOnnxParser)
  if(NOT TARGET Armnn::${name})
    add_library(Armnn::${name} INTERFACE IMPORTED)
    target_link_libraries(Armnn::${name} INTERFACE ulna::armnn)
  endif()
endforeach()
set(ARMNN_LIBRARIES Armnn::Armnn)
