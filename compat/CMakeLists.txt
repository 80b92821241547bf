# Thin layers over libulna's public interface, for programs that were written for Arm NN.

add_library(ulna_compat_settings STATIC settings.cpp)
target_include_directories(ulna_compat_settings PUBLIC armnn/include)
target_link_libraries(ulna_compat_settings PUBLIC ulna::ulna ulna_helpers)

# The LiteRT delegate. It writes what the importer reads, and so shares only its schema.
file(GLOB sources CONFIGURE_DEPENDS delegate/*.cpp)
add_library(ulna_delegate MODULE ${sources})
add_dependencies(ulna_delegate ulna_formats_tflite)
target_include_directories(ulna_delegate SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/formats/tflite)

# The C++ interface. Its headers have a folder of their own, where they shadow no real Arm NN.
file(GLOB sources CONFIGURE_DEPENDS armnn/*.cpp)
add_library(ulna_armnn SHARED ${sources})
add_library(ulna::armnn ALIAS ulna_armnn)
target_include_directories(ulna_armnn PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/armnn/include>
                                             $<INSTALL_INTERFACE:include/ulna-armnn>)
target_compile_features(ulna_armnn INTERFACE cxx_std_14)
set_target_properties(ulna_armnn PROPERTIES OUTPUT_NAME ulna-armnn EXPORT_NAME armnn
                                            SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

foreach(library ulna_delegate ulna_armnn)
  target_link_libraries(${library} PRIVATE ulna_compat_settings)
  target_link_options(${library} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  set_target_properties(${library} PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/.."
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()

ulna_exports(ulna_delegate tflite_plugin_*)
ulna_exports_namespace(ulna_armnn 5armnn _ZN10armnnUtils* _ZN*15armnnOnnxParser*
                       _ZN*15armnnSerializer* _ZN*17armnnDeserializer* _ZN*17armnnTfLiteParser*)

install(TARGETS ulna_delegate LIBRARY DESTINATION lib COMPONENT runtime)
install(TARGETS ulna_armnn EXPORT ulna LIBRARY DESTINATION lib COMPONENT development)
install(DIRECTORY armnn/include/ DESTINATION include/ulna-armnn COMPONENT development)
configure_file(armnn/ulna-armnn.pc.in ulna-armnn.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ulna-armnn.pc DESTINATION lib/pkgconfig COMPONENT development)

# Programs also include these, whose contents are in the first header of each list.
function(ulna_armnn_headers holder)
  foreach(header ${ARGN})
    file(CONFIGURE OUTPUT include/${header}.hpp CONTENT "#include <${holder}.hpp>\n")
  endforeach()
endfunction()
ulna_armnn_headers(armnn/ArmNN armnn/BackendId armnn/DescriptorsFwd armnn/IProfiler
                   armnn/IWorkingMemHandle armnn/Logging armnn/MemorySources armnn/NetworkFwd
                   armnn/QuantizedLstmParams armnn/TensorFwd)
ulna_armnn_headers(armnn/BackendHelper armnn/ILayerSupport armnn/LayerSupport)
ulna_armnn_headers(armnn/utility/Helpers armnn/utility/Assert armnn/utility/IgnoreUnused
                   armnn/utility/NumericCast armnn/utility/PolymorphicDowncast)
ulna_armnn_headers(armnnUtils/Permute armnnUtils/Transpose)
ulna_armnn_headers(armnn_delegate DelegateOptions)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include/ DESTINATION include/ulna-armnn
        COMPONENT development)

# Arm NN's names for its libraries, in a folder that a build has to be pointed at.
set(links ${CMAKE_CURRENT_BINARY_DIR}/ulna-armnn)
set(soname libulna-armnn.so.${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
file(MAKE_DIRECTORY ${links})
foreach(name armnn armnnUtils armnnSerializer armnnTfLiteParser armnnOnnxParser)
  file(CREATE_LINK ../${soname} ${links}/lib${name}.so SYMBOLIC)
endforeach()
file(CREATE_LINK ../${soname} ${links}/${soname} SYMBOLIC)
file(CREATE_LINK ../libulna_delegate.so ${links}/libarmnnDelegate.so SYMBOLIC)
install(DIRECTORY ${links} DESTINATION lib COMPONENT development)
install(FILES armnn/ArmnnConfig.cmake DESTINATION lib/ulna-armnn COMPONENT development)
