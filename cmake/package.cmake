# `cpack` in a build folder writes a .deb and a tarball of everything that `install` does.
if(ULNA_ARCHITECTURE STREQUAL "armv7")
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE armhf)
elseif(ULNA_ARCHITECTURE MATCHES "aarch64|arm64")
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_FILE_NAME ulna-${PROJECT_VERSION}-linux-${ULNA_ARCHITECTURE})
set(CPACK_PACKAGE_CONTACT "The Ulna project")
set(CPACK_PACKAGE_DESCRIPTION "The ulna command, and the C++ library with its headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
# Stated, because dpkg-shlibdeps can't resolve those of a cross build.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.36), libstdc++6 (>= 12), libexif12")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libsndfile1, libsoxr0")
include(CPack)
