# Everything finds its neighbours by relative paths, so an installation can be moved. A wheel takes
# the components "runtime" and "python".
include(CMakePackageConfigHelpers)

install(TARGETS ulna EXPORT ulna
        LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development
        INCLUDES DESTINATION include)
install(DIRECTORY include/ulna DESTINATION include COMPONENT development)
install(FILES LICENSE DESTINATION share/doc/ulna RENAME copyright COMPONENT development)

# These libraries are linked in, and their licences ask to go with the binaries. Debian's notices
# refer to the two common texts.
set(notices share/doc/ulna/third-party)
foreach(package libabsl-dev libcli11-dev libexif-dev libflatbuffers-dev libfmt-dev libminizip-dev
                libprotozero-dev libstb-dev libxxhash-dev nlohmann-json3-dev opencl-clhpp-headers
                robin-map-dev zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${notices} RENAME ${package}
          COMPONENT runtime OPTIONAL)
endforeach()
install(FILES /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/LGPL-2.1
        DESTINATION ${notices} COMPONENT runtime OPTIONAL)

write_basic_package_version_file(package/ulna-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT ulna FILE ulna-config.cmake NAMESPACE ulna:: DESTINATION lib/cmake/ulna
        COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/package/ulna-config-version.cmake DESTINATION lib/cmake/ulna
        COMPONENT development)

configure_file(cmake/ulna.pc.in package/ulna.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/ulna.pc DESTINATION lib/pkgconfig COMPONENT development)

if(ULNA_BUILD_CLI)
  set_target_properties(ulna_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS ulna_cli RUNTIME DESTINATION bin COMPONENT runtime)
  install(FILES cli/shell/ulna.1 DESTINATION share/man/man1 COMPONENT shell)
  install(FILES cli/shell/ulna.bash DESTINATION share/bash-completion/completions RENAME ulna
          COMPONENT shell)
  install(FILES cli/shell/_ulna DESTINATION share/zsh/vendor-completions COMPONENT shell)
endif()

if(ULNA_BUILD_PYTHON)
  set_target_properties(ulna_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS ulna_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
  file(GLOB nanobind_notice ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${nanobind_notice} DESTINATION ${notices} RENAME nanobind COMPONENT python
          EXCLUDE_FROM_ALL)
endif()
