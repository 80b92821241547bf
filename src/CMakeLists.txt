# Each folder is a module, and says in its own CMakeLists.txt which others it uses.
file(GLOB_RECURSE module_files CONFIGURE_DEPENDS CMakeLists.txt)
list(REMOVE_ITEM module_files ${CMAKE_CURRENT_LIST_FILE})
foreach(module_file ${module_files})
  cmake_path(GET module_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
