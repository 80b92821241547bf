find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(ulna_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${native_sources})
target_link_libraries(ulna_python PRIVATE ulna::ulna ulna_helpers Python::NumPy)
ulna_exports(ulna_python PyInit_*)
# Our warning flags are not for nanobind's own sources.
get_target_property(nanobind_library ulna_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)

# The build folder holds a whole package, so that tests need only PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/ulna)
set_target_properties(ulna_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB python_files CONFIGURE_DEPENDS ulna/*.py ulna/*.pyi ulna/py.typed ulna/_text
     ulna/_startup ulna/onnxruntime ulna/pyarmnn)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib ${package}/lib SYMBOLIC)
foreach(python_file ${python_files})
  cmake_path(GET python_file FILENAME name)
  file(CREATE_LINK ${python_file} ${package}/${name} SYMBOLIC)
endforeach()
