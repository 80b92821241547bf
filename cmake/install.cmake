# Everything finds its neighbours by relative paths, so an installation can be moved. A wheel takes
# the components "runtime" and "python".
include(CMakePackageConfigHelpers)

install(TARGETS ulna EXPORT ulna
        LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development
        INCLUDES DESTINATION include)
install(DIRECTORY include/ulna DESTINATION include COMPONENT development)
install(FILES LICENSE DESTINATION share/doc/ulna RENAME copyright COMPONENT development)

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
endif()
