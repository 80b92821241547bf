find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
if(ULNA_STATIC_LIBRARIES)
  find_library(EXIF_LIBRARY libexif.a REQUIRED)
else()
  find_library(EXIF_LIBRARY exif REQUIRED)
endif()

# The command line drives libulna through its public interface alone.
file(GLOB sources CONFIGURE_DEPENDS *.cpp files/*.cpp)
add_executable(ulna_cli ${sources})
target_include_directories(ulna_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ulna_cli PRIVATE ulna::ulna ulna_helpers CLI11::CLI11
                                       nlohmann_json::nlohmann_json ${EXIF_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(ulna_cli PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(ulna_cli PROPERTIES OUTPUT_NAME ulna UNITY_BUILD ${ULNA_JOIN_SOURCES}
                                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# `ulna execute-network` speaks in Arm NN's names, which the layers in compat/ know.
if(ULNA_BUILD_COMPAT)
  file(GLOB sources CONFIGURE_DEPENDS execute_network/*.cpp)
  target_sources(ulna_cli PRIVATE ${sources})
  target_link_libraries(ulna_cli PRIVATE ulna_compat_settings)
  set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS ULNA_HAS_COMPAT)
endif()

# These are nearly all library templates that run once, and take three times as long to optimise.
set_source_files_properties(main.cpp json.cpp execute_network/flags.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
