# Says at once what is missing, where the compiler would say it one header at a time.
set(needed_headers absl/container/inlined_vector.h flatbuffers/flatbuffers.h fmt/format.h
                   minizip/unzip.h nlohmann/json.hpp protozero/pbf_reader.hpp tsl/robin_map.h xxhash.h
                   zlib.h)
if(ULNA_BUILD_CLI)
  list(APPEND needed_headers CLI/CLI.hpp libexif/exif-data.h stb/stb_image.h)
endif()

set(missing_headers "")
foreach(header ${needed_headers})
  string(MAKE_C_IDENTIFIER "ULNA_FOLDER_OF_${header}" folder)
  find_path(${folder} ${header})
  mark_as_advanced(${folder})
  if(${folder})
    include_directories(SYSTEM ${${folder}})
  else()
    list(APPEND missing_headers ${header})
  endif()
endforeach()

if(missing_headers)
  file(STRINGS ${PROJECT_SOURCE_DIR}/requirements/debian-build.txt packages REGEX "^[a-z]")
  list(JOIN packages " " packages)
  list(JOIN missing_headers ", " missing_headers)
  message(FATAL_ERROR "Ulna can't find ${missing_headers}. On Debian, run:\n"
                      "  sudo apt-get install ${packages}")
endif()
